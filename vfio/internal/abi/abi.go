// Package abi holds the numbers and layouts of Linux's uapi/linux/vfio.h, which
// vfio-user borrows. Layouts are in the host's byte order and have no padding.
package abi

import (
	"structs"
	"unsafe"
)

// Request is an ioctl number.
type Request uintptr

const base Request = ';'<<8 | 100

// Requests to a container, a group or a device.
const (
	GetAPIVersion       = base + 0
	CheckExtension      = base + 1
	SetIOMMU            = base + 2
	GroupGetStatus      = base + 3
	GroupSetContainer   = base + 4
	GroupGetDeviceFD    = base + 6
	DeviceGetRegionInfo = base + 8
	DeviceGetIRQInfo    = base + 9
	DeviceSetIRQs       = base + 10
	DeviceReset         = base + 11
	IOMMUMapDMA         = base + 13
	IOMMUUnmapDMA       = base + 14
)

// Versions, flags and indices.
const (
	APIVersion   = 0
	Type1v2IOMMU = 3

	GroupViable = 1 << 0

	DeviceCanReset = 1 << 0
	DevicePCI      = 1 << 1

	RegionRead  = 1 << 0
	RegionWrite = 1 << 1
	RegionMmap  = 1 << 2

	BAR0Region   = 0
	ConfigRegion = 7
	NumRegions   = 9

	IRQInfoEventfd = 1 << 0

	IRQDataNone      = 1 << 0
	IRQDataBool      = 1 << 1
	IRQDataEventfd   = 1 << 2
	IRQActionTrigger = 1 << 5

	MSIXIndex = 2
	ErrIndex  = 3
	NumIRQs   = 5

	DMARead  = 1 << 0
	DMAWrite = 1 << 1
	UnmapAll = 1 << 1
)

// GroupStatus is struct vfio_group_status.
type GroupStatus struct {
	_            structs.HostLayout
	Argsz, Flags uint32
}

// DeviceInfo is the part of struct vfio_device_info that every kernel fills,
// and the whole of vfio-user's.
type DeviceInfo struct {
	_                   structs.HostLayout
	Argsz, Flags        uint32
	NumRegions, NumIRQs uint32
}

// RegionInfo is struct vfio_region_info.
type RegionInfo struct {
	_                structs.HostLayout
	Argsz, Flags     uint32
	Index, CapOffset uint32
	Size, Offset     uint64
}

// IRQInfo is struct vfio_irq_info.
type IRQInfo struct {
	_            structs.HostLayout
	Argsz, Flags uint32
	Index, Count uint32
}

// IRQSet is struct vfio_irq_set, less the data that follows it.
type IRQSet struct {
	_                   structs.HostLayout
	Argsz, Flags        uint32
	Index, Start, Count uint32
}

// DMAMap is struct vfio_iommu_type1_dma_map.
type DMAMap struct {
	_            structs.HostLayout
	Argsz, Flags uint32
	Source       uint64 // an address in the process; in vfio-user, an offset in the file
	IOVA, Size   uint64
}

// DMAUnmap is struct vfio_iommu_type1_dma_unmap.
type DMAUnmap struct {
	_            structs.HostLayout
	Argsz, Flags uint32
	IOVA, Size   uint64
}

// Size returns the size of a layout in bytes.
func Size[T any]() uint32 {
	var layout T
	return uint32(unsafe.Sizeof(layout))
}

// Bytes returns the memory of a layout, which must hold only integers.
func Bytes[T any](layout *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(layout)), unsafe.Sizeof(*layout))
}

// Cut copies a layout from the front of data, and returns what follows it.
func Cut[T any](data []byte) (layout T, rest []byte, ok bool) {
	n := copy(Bytes(&layout), data)
	return layout, data[n:], n == int(Size[T]())
}
