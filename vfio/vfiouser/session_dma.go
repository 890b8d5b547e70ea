package vfiouser

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/hfi/hfi/device"
	"github.com/hfi/hfi/vfio/internal/abi"
)

// accessByMmap is a flag of DMA_MAP that asks for what a descriptor implies anyway.
const accessByMmap = 1 << 2

// loans is the memory that a driver has lent to the device.
type loans struct {
	open []loan // in order of address
	span Span   // covers every loan that was ever mapped
}

type loan struct {
	Span
	bytes []byte // nil if the client shared no file, so that the device cannot reach it
}

func (l *loans) search(address device.IOVA) (int, bool) {
	return slices.BinarySearchFunc(l.open, address, func(l loan, address device.IOVA) int {
		return cmp.Compare(l.Start, address)
	})
}

func (c *session) mapDMA(body []byte, fds []int) error {
	request, _, ok := abi.Cut[abi.DMAMap](body)
	if !ok || len(fds) > 1 || request.Size == 0 || request.Size > math.MaxInt || request.Size > math.MaxUint64-request.IOVA {
		return errMalformed
	}
	switch mode := request.Flags &^ (abi.DMARead | abi.DMAWrite); {
	case mode != 0 && len(fds) == 0:
		return errMalformed
	case mode != 0 && mode != accessByMmap:
		return fmt.Errorf("DMA_MAP with flags %#x: %w", request.Flags, errors.ErrUnsupported)
	}
	l := &c.memory
	added := loan{Span: Span{device.IOVA(request.IOVA), device.IOVA(request.IOVA + request.Size)}}
	i, _ := l.search(added.Start)
	if i > 0 && l.open[i-1].End > added.Start || i < len(l.open) && l.open[i].Start < added.End {
		return fmt.Errorf("DMA address %v is mapped already: %w", added.Start, unix.EEXIST)
	}
	if len(l.open) == maxMappings {
		return fmt.Errorf("over %d DMA mappings: %w", maxMappings, unix.ENOSPC)
	}
	// QEMU announces its ROMs with no file, and stops if they are refused.
	if len(fds) == 1 {
		file := os.NewFile(uintptr(fds[0]), "client memory")
		fds[0] = noFD
		defer file.Close()
		var err error
		if added.bytes, err = lend(c.dev, request, file); err != nil {
			return err
		}
		if l.span == (Span{}) {
			l.span = added.Span
		}
		l.span = Span{min(l.span.Start, added.Start), max(l.span.End, added.End)}
	}
	l.open = slices.Insert(l.open, i, added)
	return nil
}

func lend(mapper device.Mapper, request abi.DMAMap, file *os.File) ([]byte, error) {
	stat, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// Beyond the end of its file, a mapping faults.
	if size := uint64(stat.Size()); request.Source > size || request.Size > size-request.Source {
		return nil, fmt.Errorf("%w: the memory to map lies beyond the end of its file", errMalformed)
	}
	mapping := device.Mapping{IOVA: device.IOVA(request.IOVA), ReadOnly: request.Flags&abi.DMAWrite == 0}
	if request.Source == 0 {
		mapping.File = file
	}
	protection := unix.PROT_READ | unix.PROT_WRITE
	if mapping.ReadOnly {
		protection = unix.PROT_READ
	}
	mapping.Bytes, err = unix.Mmap(int(file.Fd()), int64(request.Source), int(request.Size), protection, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map a client's memory: %w", err)
	}
	if err := mapper.MapDMA(mapping); err != nil {
		return nil, errors.Join(err, unix.Munmap(mapping.Bytes))
	}
	return mapping.Bytes, nil
}

func (c *session) unmapDMA(body []byte) error {
	request, _, ok := abi.Cut[abi.DMAUnmap](body)
	if !ok {
		return errMalformed
	}
	c.reply = append(c.reply, abi.Bytes(&request)...)
	l := &c.memory
	if request.Flags == abi.UnmapAll {
		return l.returnAll(c.dev)
	} else if request.Flags != 0 {
		return fmt.Errorf("DMA_UNMAP with flags %#x: %w", request.Flags, errors.ErrUnsupported)
	}
	// The specification wants one whole mapping. Behind an IOMMU, QEMU also
	// unmaps ranges that hold several or none, as the kernel lets it.
	start, end := device.IOVA(request.IOVA), device.IOVA(request.IOVA+request.Size)
	if end <= start {
		return errMalformed
	}
	first, _ := l.search(start)
	after, _ := l.search(end)
	if first > 0 && l.open[first-1].End > start || after > first && l.open[after-1].End > end {
		return fmt.Errorf("%w: unmapping %v to %v would split a mapping", errMalformed, start, end)
	}
	return l.giveBack(c.dev, first, after)
}

func (l *loans) returnAll(mapper device.Mapper) error { return l.giveBack(mapper, 0, len(l.open)) }

func (l *loans) giveBack(mapper device.Mapper, first, after int) error {
	var errs []error
	for _, loan := range l.open[first:after] {
		if loan.bytes != nil {
			errs = append(errs, mapper.UnmapDMA(loan.Start, len(loan.bytes)), unix.Munmap(loan.bytes))
		}
	}
	l.open = slices.Delete(l.open, first, after)
	return errors.Join(errs...)
}
