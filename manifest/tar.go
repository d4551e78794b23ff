package manifest

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/klauspost/compress/gzip"
)

// tarOf returns an archive whose bytes depend on nothing but the arguments.
func tarOf(files map[string][]byte, mode int64) ([]byte, error) {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(files[name])), ModTime: builtAt}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return packed.Bytes(), err
}

func gzipped(content []byte) ([]byte, error) {
	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	_, err := compressor.Write(content)
	err = errors.Join(err, compressor.Close())
	return packed.Bytes(), err
}
