package diagnose_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hfi/hfi/diagnose"
)

var otherLines = []string{
	"sshd[%d]: Accepted publickey for root from 192.0.2.7 port 51234 ssh2: RSA SHA256:Zm9vYmFyYmF6",
	"kernel: audit: type=1400 audit(1700000000.123:%d): apparmor=\"ALLOWED\" operation=\"open\" name=\"/proc/stat\"",
	"kernel: EXT4-fs (sda%d): mounted filesystem with ordered data mode. Opts: errors=remount-ro",
	"systemd[1]: Started Session %d of user root.",
	"kernel: usb 1-%d: new high-speed USB device number 4 using xhci_hcd",
	"kernel: LustreError: %d:0:(client.c:1234:ptlrpc_expire_one_request()) Request sent has timed out for slow reply",
}

var cardLines = []string{
	"kernel: hfi1 0000:3b:00.0: hfi1_0: Send Context %d(156) Error: DisallowedPacket",
	"kernel: hfi1 0000:3b:00.0: hfi1_0: set_link_state: current ARMED, new ACTIVE %d",
	"kernel: DMAR: [DMA Write] Request device [3b:00.0] fault addr %x [fault reason 05] PTE Write access is not set",
	"kernel: hfi1 0000:3b:00.0: hfi1_0: Receive Error: RxRcvHdrCorErr,RxRcvDataCorErr %d",
	"kernel: hfi1 0000:3b:00.0: hfi1_0: something new has failed %d",
}

// writeLog writes a syslog in which one line of every so many is about the card.
func writeLog(tb testing.TB, size, every int) string {
	path := filepath.Join(tb.TempDir(), "syslog")
	file, err := os.Create(path)
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	for i, written := 0, 0; written < size; i++ {
		line := otherLines[i%len(otherLines)]
		if i%every == 0 {
			line = cardLines[i/every%len(cardLines)]
		}
		n, _ := fmt.Fprintf(out, "Oct  7 16:%02d:%02d node7 "+line+"\n", i/60%60, i%60, i)
		written += n
	}
	if err := out.Flush(); err != nil {
		tb.Fatal(err)
	}
	return path
}

// explainFile returns how many bytes Explain allocated in all, which bounds its peak.
func explainFile(tb testing.TB, path string) uint64 {
	file, err := os.Open(path)
	if err != nil {
		tb.Fatal(err)
	}
	defer file.Close()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	findings, err := diagnose.Explain(file)
	runtime.ReadMemStats(&after)
	if err != nil || !strings.Contains(verdict(findings), "fault iommu-fault") {
		tb.Fatal(verdict(findings), err)
	}
	return after.TotalAlloc - before.TotalAlloc
}

func TestExplainTakesNoMoreMemoryForALongerLog(t *testing.T) {
	short, long := writeLog(t, 1<<20, 1), writeLog(t, 8<<20, 1)
	explainFile(t, short) // builds the tables
	if few, many := explainFile(t, short), explainFile(t, long); many > few+1<<20 {
		t.Errorf("1 MiB of log allocates %d bytes, and 8 MiB %d", few, many)
	}
}

// repeatSamples writes the sample logs over and over.
func repeatSamples(tb testing.TB, size int) string {
	var all string
	eachSample(tb, func(_, log string) { all += log })
	path := filepath.Join(tb.TempDir(), "samples")
	if err := os.WriteFile(path, bytes.Repeat([]byte(all), size/len(all)), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// processorTime is what this process, or its children, have used so far.
func processorTime(tb testing.TB, who int) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(who, &usage); err != nil {
		tb.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkExplain runs Explain and grep in turn on a log of 128 MiB, or of
// $HFI_BENCH_LOG_MIB, and compares their processor time. In the syslog one line
// of 100 is about the card; in the flood all are, and no two are alike.
func BenchmarkExplain(b *testing.B) {
	size, err := strconv.Atoi(os.Getenv("HFI_BENCH_LOG_MIB"))
	if err != nil {
		size = 128
	}
	size <<= 20
	for _, c := range []struct {
		name  string
		write func(testing.TB) string
	}{
		{"syslog", func(tb testing.TB) string { return writeLog(tb, size, 100) }},
		{"flood", func(tb testing.TB) string { return writeLog(tb, size, 1) }},
		{"samples", func(tb testing.TB) string { return repeatSamples(tb, size) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := c.write(b)
			b.SetBytes(int64(size))
			runtime.GC()
			own, grep := processorTime(b, syscall.RUSAGE_SELF), processorTime(b, syscall.RUSAGE_CHILDREN)
			var allocated uint64
			for b.Loop() {
				allocated = max(allocated, explainFile(b, path))
				b.StopTimer()
				if _, err := exec.Command("grep", "-cE", "hfi1|qib|vfio|DMAR", path).Output(); err != nil {
					b.Fatal(err)
				}
				b.StartTimer()
			}
			own, grep = processorTime(b, syscall.RUSAGE_SELF)-own, processorTime(b, syscall.RUSAGE_CHILDREN)-grep
			b.ReportMetric(float64(own)/float64(b.N), "ns/op")
			b.ReportMetric(float64(grep)/float64(b.N), "baseline-ns/op")
			b.ReportMetric(float64(allocated)/1e6, "MB-allocated")
		})
	}
}
