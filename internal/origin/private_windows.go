package origin

import "github.com/afterboot/afterboot/internal/acl"

// The command has the accounts by number, since their names differ between languages.
const adviceMakePrivate = "Keep it to SYSTEM and administrators: `icacls FILE /reset`, " +
	"then `icacls FILE /inheritance:r /grant *S-1-5-18:F *S-1-5-32-544:F`."

func everyoneMayRead(path string) bool { return acl.EveryoneMayRead(path) }
