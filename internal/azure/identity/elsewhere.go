package identity

import (
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/AzureAD/microsoft-authentication-library-for-go/apps/managedidentity"

	"github.com/afterboot/afterboot/internal/web"
	"github.com/afterboot/afterboot/settings"
)

// tokenFromElsewhere is for a machine outside Azure. It asks whichever service the SDK finds, such as Azure Arc's agent.
// If there is no such service, the token is empty and the error is nil.
func (s *Service) tokenFromElsewhere(ctx context.Context, id settings.Identity, audience string) (token, error) {
	source, err := managedidentity.GetSource()
	if err != nil || source == managedidentity.DefaultToIMDS {
		return token{}, nil //nolint:nilerr // the SDK finds no service
	}
	credential, err := azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{
		ID: selector(id),
		ClientOptions: azcore.ClientOptions{
			Transport: s.Web.Following(web.NoRedirects),
			Retry:     policy.RetryOptions{MaxRetries: -1, TryTimeout: s.Web.AskTimeout},
		},
	})
	if err != nil {
		return token{}, fmt.Errorf("%s gave none either: %w", source, err)
	}
	got, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{audience + "/.default"}})
	if err != nil {
		return token{}, fmt.Errorf("%s gave none either: %w", source, err)
	}
	return token{got.Token, time.Until(got.ExpiresOn)}, nil
}

func selector(id settings.Identity) azidentity.ManagedIDKind {
	switch {
	case id.ClientID != "":
		return azidentity.ClientID(id.ClientID)
	case id.ObjectID != "":
		return azidentity.ObjectID(id.ObjectID)
	case id.ResourceID != "":
		return azidentity.ResourceID(id.ResourceID)
	}
	return nil
}
