package runner

import "github.com/afterboot/afterboot/internal/request"

// openNew opens a request that is not in force.
func openNew(m Machine, req request.Request) (*request.Opened, error) {
	opened, err := req.Open()
	if err != nil {
		return nil, err
	}
	if err := checkNew(m, opened); err != nil {
		return nil, err
	}
	return opened, nil
}

// checkNew applies the rules for new settings. They spare those that this machine has taken before and still
// answers for, under whatever number they come again, so that a stricter release stops no fleet.
func checkNew(m Machine, opened *request.Opened) error {
	problems := opened.Settings.CheckNew(opened.Settings.Steps)
	if problems == nil {
		return nil
	}
	d, err := openDesk(m)
	if err != nil {
		return problems
	}
	s, err := d.situation()
	if err != nil {
		return problems
	}
	same := func(req *request.Request, digest string) bool {
		return d.store.Key().Sum(opened.ContentIn(req)) == digest
	}
	if same(s.queue.Current, s.run.Digest) {
		return nil
	}
	if displaced := s.queue.Displaced; displaced != nil && same(&displaced.Request, displaced.Digest) {
		return nil
	}
	return problems
}
