package origin

// seal returns what RunDir may hold of a secret that is to end with the boot, even if that folder is on a disk.
func (o Origins) seal(secret []byte) ([]byte, error) {
	key, err := o.Machine.RunDirKey()
	switch {
	case err != nil:
		return nil, err
	case key == nil:
		return secret, nil
	}
	return key.Encrypt("", secret), nil
}

func (o Origins) unseal(sealed []byte) ([]byte, error) {
	key, err := o.Machine.RunDirKey()
	switch {
	case err != nil:
		return nil, err
	case key == nil:
		return sealed, nil
	}
	return key.Decrypt("", sealed)
}
