//go:build integration

package wireserver

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/afterboot/afterboot/integration-test/bed"
	"github.com/afterboot/afterboot/status"
)

// Report is what the agent told the platform about the extension. It is zero when there is none.
type Report struct {
	Handler  string // Ready, NotReady and so on
	Version  string
	Sequence int
	Status   status.Status
}

func (s *Server) pluginRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /versions", func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `["2015-09-01"]`) //nolint:errcheck // fails only if the agent has gone
	})
	routes.HandleFunc("GET /vmSettings", s.forThisVM(s.serveVMSettings))
	routes.HandleFunc("GET /extensionArtifact", s.forThisVM(s.serveArtifact))
	routes.HandleFunc("PUT /status", func(w http.ResponseWriter, r *http.Request) {
		var upload struct{ Content []byte }
		if err := json.NewDecoder(r.Body).Decode(&upload); err != nil {
			s.fail(w, r, err)
			return
		}
		s.uploads = append(s.uploads, upload.Content)
	})
	return routes
}

// Uploads returns every status document that the agent has sent, oldest first.
func (s *Server) Uploads() [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.uploads)
}

type uploadedStatus struct {
	Name, Operation  string
	Status           status.State
	Code             int
	FormattedMessage struct{ Message string }
	Substatus        []uploadedStatus
}

// Report reads the latest upload.
func (s *Server) Report() Report {
	s.t.Helper()
	uploads := s.Uploads()
	if len(uploads) == 0 {
		s.t.Fatal("the agent has uploaded no status")
	}
	var document struct {
		AggregateStatus struct {
			HandlerAggregateStatus []struct {
				Status, HandlerVersion string
				RuntimeSettingsStatus  struct {
					SequenceNumber int
					SettingsStatus struct{ Status uploadedStatus }
				}
			}
		}
	}
	bed.Must(s.t, json.Unmarshal(uploads[len(uploads)-1], &document))
	handlers := document.AggregateStatus.HandlerAggregateStatus
	if len(handlers) == 0 {
		return Report{}
	}
	handler := handlers[0]
	top := handler.RuntimeSettingsStatus.SettingsStatus.Status
	report := Report{
		Handler:  handler.Status,
		Version:  handler.HandlerVersion,
		Sequence: handler.RuntimeSettingsStatus.SequenceNumber,
		Status:   status.Status{State: top.Status, Operation: top.Operation, Code: top.Code, Message: top.FormattedMessage.Message},
	}
	for _, sub := range top.Substatus {
		report.Status.Substatus = append(report.Status.Substatus,
			status.Substatus{Name: sub.Name, State: sub.Status, Code: sub.Code, Message: sub.FormattedMessage.Message})
	}
	return report
}
