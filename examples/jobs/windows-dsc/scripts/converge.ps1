# Applies localhost.mof. Each time that DSC wants a reboot, exit code 194 has Afterboot reboot and run this again.

# After a boot, DSC goes on with its configuration by itself.
function Wait-Dsc {
    while (($engine = Get-DscLocalConfigurationManager).LCMState -eq 'Busy') { Start-Sleep 5 }
    $engine
}

$engine = Wait-Dsc
if ($engine.RebootNodeIfNeeded) {
    throw 'Set RebootNodeIfNeeded to false. DSC would reboot without regard to other steps, the carrier or the node.'
}
if ($engine.LCMState -eq 'PendingReboot') { exit 194 }

Start-DscConfiguration -Path $PWD.Path -Force -Wait -Verbose
if ((Wait-Dsc).LCMState -eq 'PendingReboot') { exit 194 }
