//go:build windows

package acl

import (
	"testing"

	"golang.org/x/sys/windows"
)

func TestOnlyAGroupOfAllUsersCountsAsEveryone(t *testing.T) {
	for sddl, want := range map[string]bool{
		Private:                                  false,
		Private + "(A;;FA;;;S-1-5-21-1-2-3-500)": false,
		Private + "(A;;FW;;;WD)":                 false,
		Private + "(D;;FR;;;WD)":                 false,
		Private + "(A;ID;0x1200a9;;;BU)":         true, // as below C:\
		Private + "(A;;GR;;;AU)":                 true,
		Private + "(A;;FA;;;WD)":                 true,
		"O:BA":                                   true,
	} {
		descriptor, err := windows.SecurityDescriptorFromString(sddl)
		if err != nil {
			t.Fatal(err)
		}
		if got := letsEveryoneRead(descriptor); got != want {
			t.Errorf("%s: got %t", sddl, got)
		}
	}
}
