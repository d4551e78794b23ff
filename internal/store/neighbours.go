package store

// Neighbours opens the state of the machine's other lists, for reading. It leaves out what is damaged, or another VM's.
func (s *Store) Neighbours() (neighbours []*Store) {
	s.mu.Lock()
	vm := s.header.VM
	s.mu.Unlock()
	return s.OpenOthers(vm)
}

// OpenOthers is Neighbours for a list that may have no state yet.
func (p Place) OpenOthers(vm string) (others []*Store) {
	for _, place := range p.Others() {
		if other, err := Open(place, vm); err == nil {
			others = append(others, other)
		}
	}
	return others
}
