commandToExecute: mark command
managedIdentity: {}
