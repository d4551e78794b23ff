# Stands in for DSC. Each line of a configuration is a resource, and one that ends in "reboot" needs that.
# A volatile key says that a reboot is pending.
$applied = 'C:\probe\applied'
$current = 'C:\probe\current.mof'
$pending = 'SOFTWARE\DscPendingReboot'
$machine = [Microsoft.Win32.Registry]::LocalMachine

function Get-DscLocalConfigurationManager {
    $state = if ($machine.OpenSubKey($pending)) { 'PendingReboot' } else { 'Idle' }
    [pscustomobject] @{ LCMState = $state; RebootNodeIfNeeded = $false }
}

function Get-Missing { Get-Content $current | Where-Object { -not (Test-Path "$applied-$_") } }

function Start-DscConfiguration {
    [CmdletBinding()]
    param([Parameter(Mandatory)] [string] $Path, [switch] $Force, [switch] $Wait)
    if (-not $Wait) { return }
    Copy-Item "$Path\localhost.mof" $current
    foreach ($resource in Get-Missing) {
        Start-Sleep -Milliseconds 100
        mark $resource
        if ($resource -eq 'slow') { hold }
        Set-Content "$applied-$resource" ''
        if ($resource -like '*reboot') {
            $null = $machine.CreateSubKey($pending, $true, 'Volatile')
            return
        }
    }
}

function Test-DscConfiguration([switch] $Detailed) {
    mark tested | Out-Null
    [pscustomobject] @{ InDesiredState = -not (Get-Missing) }
}
