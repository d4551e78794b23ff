//go:build integration

package wireserver

import (
	"cmp"
	"net/http"
	"slices"
	"time"
)

// Resource is something that can be asked for: a comp parameter, or else a path.
type Resource string

// The resources that early start reads.
const (
	GoalState        Resource = "goalstate"
	ExtensionsConfig Resource = "extensions"
	Certificates     Resource = "/certificates"
	VMSettings       Resource = "/vmSettings"
	Artifact         Resource = "/extensionArtifact"
)

// Fault is an answer in place of the right one. The zero Fault is none.
type Fault struct {
	Status     int
	RetryAfter string
	Times      int // 0 is until further notice
}

// Request is one that the server has had.
type Request struct {
	Method   string
	Resource Resource
	Time     time.Time
}

// Break gives a resource a fault, in place of any that it had.
func (s *Server) Break(resource Resource, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[resource] = fault
}

// Requests returns those for these resources, or with none given all, oldest first.
func (s *Server) Requests(resources ...Resource) []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.requests), func(r Request) bool {
		return len(resources) > 0 && !slices.Contains(resources, r.Resource)
	})
}

// refuse records a request, and reports whether a fault has answered it.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request) bool {
	resource := Resource(cmp.Or(r.URL.Query().Get("comp"), r.URL.Path))
	s.requests = append(s.requests, Request{Method: r.Method, Resource: resource, Time: time.Now()})
	fault := s.faults[resource]
	if fault.Status == 0 {
		return false
	}
	if fault.RetryAfter != "" {
		w.Header().Set("Retry-After", fault.RetryAfter)
	}
	w.WriteHeader(fault.Status)
	fault.Times--
	if s.faults[resource] = fault; fault.Times == 0 {
		delete(s.faults, resource)
	}
	return true
}
