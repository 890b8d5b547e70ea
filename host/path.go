package host

// Path returns where one of the machine's files, such as /dev/vfio/vfio, lies.
func (h Host) Path(name string) string { return h.path(name) }
