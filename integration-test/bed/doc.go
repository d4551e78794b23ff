//go:build integration

// Package bed is what the folders of black-box tests share: the package under test, a simulated [VM]
// with a [Probe] that tells what ran on it, stand-ins for Azure's services, and checks of a status.
//
// Each real component has a package below this one, with the machine that uses it: azurite, cluster,
// containers, nspawn and waagent. None starts until a test asks for it. Package guestagent extends the simulated agent.
package bed
