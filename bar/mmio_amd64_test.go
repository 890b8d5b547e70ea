package bar

import "testing"

func TestWritePacketWithoutAVX2(t *testing.T) {
	defer func(was bool) { useAVX2 = was }(useAVX2)
	useAVX2 = false
	TestWritePacketStoresWhatWordsYields(t)
}
