package chip

import "github.com/hfi/hfi/csr"

// DecodeTrainingFrame takes apart a frame as the firmware keeps it and Linux
// logs it. It returns nil for the frame of an end that has reported nothing.
func DecodeTrainingFrame(word uint32) *TrainingFrame { return decodeFrame(uint64(word)) }

// FreezingErrors returns the flags of an hfi1's error register that freeze the chip.
func FreezingErrors(status csr.Register) uint64 { return freezingErrors[status] }
