package host

// Entry is a call of this program that a privileged container makes on its node.
type Entry struct {
	Args []string
	// File is put where the program can read it, and that path is added to Args. Nil means that there is none.
	File []byte
	// Input and Errors are the paths of files in the container, for standard input and standard error. Either may be "".
	Input, Errors string
	// Volume is a folder that the kubelet has mounted for the pod, or "". The node gets a link to it at VolumeLink.
	Volume, VolumeLink string
}
