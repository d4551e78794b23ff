package listing

import (
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/afterboot/afterboot/internal/fleet"
)

var errNoListing = errors.New("the answer is no listing")

type listedBlob struct {
	Name     string
	Modified string `xml:"Properties>Last-Modified"`
	Metadata struct {
		Items []struct {
			XMLName xml.Name
			Value   string `xml:",chardata"`
		} `xml:",any"`
	}
}

// readPage hands over each blob as it arrives, since a page can have 40 MB. It returns the marker of the next page, or "".
func readPage(body io.Reader, prefix string, add func(fleet.Blob)) (next string, err error) {
	decoder := xml.NewDecoder(body)
	isListing := false
	for {
		token, err := decoder.Token() // which makes an early end an error of its own
		start, isStart := token.(xml.StartElement)
		switch {
		case errors.Is(err, io.EOF) && !isListing:
			return "", errNoListing
		case errors.Is(err, io.EOF):
			return next, nil
		case !isStart:
		case start.Name.Local == "EnumerationResults":
			isListing = true
		case !isListing:
			return "", errNoListing
		case start.Name.Local == "NextMarker":
			err = decoder.DecodeElement(&next, &start)
		case start.Name.Local == "Blob":
			var listed listedBlob
			err = decoder.DecodeElement(&listed, &start)
			if blob := listed.below(prefix); err == nil && !isFolder(blob) {
				add(blob)
			}
		}
		if err != nil {
			return "", err
		}
	}
}

func (l listedBlob) below(prefix string) fleet.Blob {
	blob := fleet.Blob{Name: strings.TrimPrefix(l.Name, prefix), Metadata: map[string]string{}}
	blob.Modified, _ = http.ParseTime(l.Modified) // without it, the blob counts as damaged
	for _, item := range l.Metadata.Items {
		blob.Metadata[strings.ToLower(item.XMLName.Local)] = item.Value
	}
	return blob
}

// isFolder is for an account with a hierarchical namespace, which lists its folders as blobs.
func isFolder(blob fleet.Blob) bool { return blob.Metadata["hdi_isfolder"] == "true" }
