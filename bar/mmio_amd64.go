package bar

import "golang.org/x/sys/cpu"

// useAVX2 selects 32-byte stores in storePacket. GODEBUG=cpu.avx2=off clears it.
var useAVX2 = cpu.X86.HasAVX2 // the assembly reads it
