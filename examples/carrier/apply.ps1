# Runs on a Windows VM: fetches what upload.sh has put at FolderUrl by managed identity, verifies it and applies it.
# Settings that reboot or wait need -Detach true: the carrier then shows success before they have finished, and
# `afterboot status --wait` has the result.
param(
    [Parameter(Mandatory)] [string] $FolderUrl,
    [string] $List = 'default',
    # A user-assigned identity.
    [string] $ClientId,
    # Run Command can pass only text.
    [ValidateSet('true', 'false')] [string] $Detach = 'false',
    # Run Command runs again when a parameter changes.
    [string] $ForceUpdateTag
)
$ErrorActionPreference = 'Stop'
[Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor [Net.SecurityProtocolType]::Tls12
$metadata = if ($env:AFTERBOOT_METADATA_ENDPOINT) { $env:AFTERBOOT_METADATA_ENDPOINT } else { 'http://169.254.169.254' }
# Only administrators can write there. Afterboot copies itself, so the folder can go.
$dir = "$env:ProgramFiles\apply-$([guid]::NewGuid())"
$files = [ordered] @{ 'afterboot' = "$dir\afterboot.exe"; 'settings.json' = "$dir\settings.json"; 'protected.json' = "$dir\protected.json" }

function Save-Folder {
    $query = 'api-version=2018-02-01&resource=https://storage.azure.com/'
    if ($ClientId) { $query += "&client_id=$([uri]::EscapeDataString($ClientId))" }
    $identity = New-Object Net.WebClient -Property @{ Proxy = $null }
    $identity.Headers['Metadata'] = 'true'
    $token = ($identity.DownloadString("$metadata/metadata/identity/oauth2/token?$query") | ConvertFrom-Json).access_token
    foreach ($name in $files.Keys) {
        $storage = New-Object Net.WebClient
        $storage.Headers['Authorization'] = "Bearer $token"
        $storage.Headers['x-ms-version'] = '2021-08-06'
        $storage.DownloadFile("$FolderUrl/$name", $files[$name])
    }
}

function Get-Checksum {
    $lines = foreach ($name in $files.Keys) { "$((Get-FileHash -LiteralPath $files[$name]).Hash.ToLower())  $name`n" }
    (Get-FileHash -InputStream ([IO.MemoryStream] [Text.Encoding]::ASCII.GetBytes(-join $lines))).Hash
}

$null = New-Item -ItemType Directory $dir
try {
    # A new identity, or its role, can take minutes to work.
    $clock = [Diagnostics.Stopwatch]::StartNew()
    while ($true) {
        try { Save-Folder; break } catch { $why = $_.Exception.GetBaseException().Message }
        if ($clock.Elapsed.TotalMinutes -gt 10) {
            "Cannot download ${FolderUrl}: $why The VM needs an identity with Storage Blob Data Reader there."
            exit 1
        }
        Start-Sleep $(if ($clock.Elapsed.TotalSeconds -lt 10) { 1 } else { 10 })
    }
    if ((Get-Checksum) -ne $FolderUrl.Split('/')[-1]) {
        'The files do not have the checksum in their URL.'
        exit 1
    }
    & $files['afterboot'] apply $files['settings.json'] --protected $files['protected.json'] "--name=$List" "--detach=$($Detach.ToLower())"
    exit $LASTEXITCODE
} finally {
    Remove-Item -LiteralPath $dir -Recurse -Force -ErrorAction SilentlyContinue
}
