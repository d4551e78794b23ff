//go:build integration

package wireserver

import (
	_ "embed" // for documentsText
	"fmt"
	"net/http"
	"strings"
	"text/template"

	"github.com/afterboot/afterboot/internal/sim"
)

//go:embed documents.xml
var documentsText string

// documents holds a template for each value of a request's comp parameter.
var documents = template.Must(template.New("").Parse(documentsText))

const (
	containerID = "0b5e7e1c-3f0a-4c57-9d53-6a1f2c8e4b70"
	profilePath = "/profile"
)

func (s *Server) base() string       { return "http://" + s.Address }
func (s *Server) configName() string { return fmt.Sprintf("deployment.0.vm.%d.xml", s.incarnation) }

func (s *Server) wireRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", s.serveDocument)
	routes.HandleFunc("GET /machine/", s.serveDocument)
	routes.HandleFunc("GET /certificates", s.serveCertificates)
	routes.HandleFunc("GET "+profilePath, s.serveProfile)
	routes.HandleFunc("GET /packages/{version}/{name}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFile(w, r, s.packages[r.PathValue("version")])
	})
	routes.HandleFunc("POST /", func(http.ResponseWriter, *http.Request) {}) // health reports
	return routes
}

func (s *Server) serveDocument(w http.ResponseWriter, r *http.Request) {
	err := documents.ExecuteTemplate(w, r.URL.Query().Get("comp"), struct {
		Base, Name, Neighbour, Container, ConfigName string
		Incarnation                                  int
		Goal                                         publication
		Packages                                     map[string]string
	}{s.base(), sim.ExtensionName, Neighbour, containerID, s.configName(), s.incarnation, s.config, s.packages})
	if err != nil {
		s.fail(w, r, err)
	}
}

// serveProfile sends the artifacts profile, which is padded as a page blob is.
func (s *Server) serveProfile(w http.ResponseWriter, _ *http.Request) {
	profile := fmt.Sprintf(`{"onHold": %t}`, s.config.OnHold)
	fmt.Fprint(w, profile, strings.Repeat("\x00", 512-len(profile)))
}
