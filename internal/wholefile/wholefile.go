// Package wholefile writes files that are never seen half written.
package wholefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write replaces the file at path with what write produces. If that fails, or
// the process dies, an old file stays as it was. A pipe or a device is written
// in place, and a symbolic link is followed.
func Write(path string, write func(io.Writer) error) error {
	err := replace(path, write)
	if err == nil {
		return nil
	}
	// The name of the temporary file would only puzzle.
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("write %s: %w", path, err)
}

func replace(path string, write func(io.Writer) error) error {
	info, statErr := os.Stat(path)
	resolved, resolveErr := filepath.EvalSymlinks(path)
	link, linkErr := os.Readlink(path)
	switch {
	// A file that exists and has no name is a deleted one behind /dev/stdout.
	case statErr == nil && (!info.Mode().IsRegular() || resolveErr != nil):
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	case statErr == nil:
		path = resolved
	case !errors.Is(statErr, fs.ErrNotExist):
		return statErr
	case linkErr == nil && filepath.IsAbs(link):
		return replace(link, write)
	case linkErr == nil:
		folder, _ := filepath.Split(path) // Join would take ".." across a link to a folder
		return replace(folder+link, write)
	}
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return err
	}
	if err := write(file); err != nil {
		return errors.Join(err, file.Cleanup())
	}
	return errors.Join(file.CloseAtomicallyReplace(), file.Cleanup())
}
