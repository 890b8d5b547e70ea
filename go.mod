module github.com/hfi/hfi

go 1.26.0

require (
	golang.org/x/sys v0.51.0
	golang.org/x/text v0.45.0
	pgregory.net/rapid v1.3.0
)
