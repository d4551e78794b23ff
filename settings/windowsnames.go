package settings

// These are compared with a person's own settings, on whatever system does the checking.

// windowsCustomScriptsFolder is the pattern of where Custom Script for Windows puts its downloads.
const windowsCustomScriptsFolder = `(?i)Microsoft\.Compute\.CustomScriptExtension[\\/]+[^\\/\s]+[\\/]+Downloads`
