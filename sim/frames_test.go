package sim

import (
	"bytes"
	"net"
	"testing"

	"github.com/hfi/hfi/csr/hfi1"
)

// Whatever the far end of a cable says, the model stays usable and blames no driver.
func FuzzCableFrames(f *testing.F) {
	peer := cable{end: newCableEnd(nil)}
	peer.sendBeacon(beacon{Phase: polling, GUID: 2})
	peer.sendBeacon(beacon{Phase: up, GUID: 2})
	peer.sendPacket(&arrival{control: 15<<12 | 9, data: append([]byte{0xf0, 2, 0, 1, 0, 8, 0, 2, 0x64}, make([]byte, 19)...), badLane: 1})
	peer.sendCredits(&arrival{owed: 64})
	peer.sendIdle(0x103)
	f.Add(peer.end.queued)
	f.Fuzz(func(t *testing.T, frames []byte) {
		m, err := New(Options{Cable: NoPeer})
		if err != nil {
			t.Fatal(err)
		}
		defer m.Close()
		conn, _ := net.Pipe()
		end := newCableEnd(conn)
		m.attach(end)
		m.listen(end, bytes.NewReader(frames))
		m.SetCable(LoopbackPlug)
		if state := m.regs.field(hfi1.DccCfgPortConfigLinkState); state != stateActive || len(m.Violations()) > 0 {
			t.Errorf("back on the plug, the port is in state %d, with violations %q", state, m.Violations())
		}
	})
}
