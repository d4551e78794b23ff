# Runs a step's script so that it stops at its first error, prints UTF-8 and ends with a true exit code.
# It is for Windows PowerShell 5.1 and PowerShell 7. The script sees the names below, so each has Afterboot in it.
param(
    [string] $AfterbootName,
    [Alias('IsProbe')] [switch] $AfterbootIsProbe,
    [Alias('SuccessCodes')] [string] $AfterbootSuccessCodes
)

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
[Console]::OutputEncoding = $OutputEncoding = [Text.UTF8Encoding]::new($false)
if (Test-Path Variable:PSStyle) { $PSStyle.OutputRendering = 'PlainText' }

[string] $AFTERBOOT_OUTPUT = $env:AFTERBOOT_OUTPUT
[string] $AfterbootFolder = [Environment]::CurrentDirectory
[string] $AfterbootPath = [IO.Path]::Combine($AfterbootFolder, $AfterbootName)
$global:AfterbootRebootCode = 0

# The added code calls the next five functions. See rewrite.ps1.

# Returns the program or the script that a command's name leads to, or nothing. After &, the name can be that itself.
function Find-AfterbootCommand([psobject] $Name) {
    if ($Name -is [scriptblock] -or $Name -is [Management.Automation.CommandInfo]) { return $Name }
    $ExecutionContext.InvokeCommand.GetCommand("$Name", 'All')
}

# Tells whether a program has no console, as installers often do.
function Test-AfterbootWindowed([psobject] $Name) {
    [int] $headerPointer, [int] $subsystemOffset, [int] $windowed = 60, 92, 2
    $program = Find-AfterbootCommand $Name
    if ($program -isnot [Management.Automation.ApplicationInfo] -or $program.Extension -ne '.exe') { return $false }
    $file = $null
    try {
        $file = [IO.BinaryReader]::new([IO.File]::OpenRead($program.Path))
        $file.BaseStream.Position = $headerPointer
        $file.BaseStream.Position = $file.ReadInt32() + $subsystemOffset
        return $file.ReadInt16() -eq $windowed
    }
    catch { return $false } # its start will say what is wrong with it
    finally { if ($file) { $file.Dispose() } }
}

# PowerShell waits for a program without a console only if a pipeline goes on after it.
filter Wait-AfterbootProgram { , $_ }

# Follows a statement with a program or another script in it, and throws if that has failed.
function Confirm-AfterbootProgram([bool] $EndedWell, [psobject] $Name, [switch] $IsJudged) {
    Set-StrictMode -Off
    if ($EndedWell -and !$global:LASTEXITCODE) { return }
    if ($EndedWell -and (Test-AfterbootJudges $Name)) { return }
    if ((Test-AfterbootSuccess) -or $IsJudged -or $ErrorActionPreference -ne 'Stop') { return }
    $command = Find-AfterbootCommand $Name
    [string] $what = if ($command.Name) { $command.Name } else { 'a program' }
    $failure = [Exception]::new("$what exited with $global:LASTEXITCODE")
    $failure.Data['ExitCode'] = $global:LASTEXITCODE
    throw $failure
}

# Takes what the last line of a check or a verify gives.
function Confirm-AfterbootAnswer([object[]] $Values) {
    $Values
    [bool] $hasFalse = @($Values | Where-Object { $_ -is [bool] -and !$_ }).Count
    if ($Values -and !$hasFalse) { return }
    [Console]::Error.WriteLine('Its last line gave false, zero or nothing.')
    exit 1
}

# Tells whether a command that has ended well has seen to the programs that it ran.
function Test-AfterbootJudges([psobject] $Name) {
    $command = Find-AfterbootCommand $Name
    if ($command -is [scriptblock]) { return "$command" -match 'LASTEXITCODE' }
    if ($command.CommandType -eq 'ExternalScript') { return $command.ScriptContents -match 'LASTEXITCODE' }
    $command.CommandType -in 'Function', 'Filter'
}

# Tells whether the last exit code means success. One that asks for a reboot is kept for the end.
function Test-AfterbootSuccess {
    [long] $unsigned = [long] $global:LASTEXITCODE -band [uint32]::MaxValue
    if ($unsigned -eq 0 -or $AfterbootSuccessCodes -match "\b$unsigned\b") { return $true }
    if ($unsigned -notin 3010, 1641) { return $false }
    $global:AfterbootRebootCode = $global:LASTEXITCODE
    $true
}

$global:LASTEXITCODE = 0
$AfterbootLastValue = $null
[bool] $AfterbootEndedWell = $true
try {
    & "$PSScriptRoot\rewrite.ps1" -Path $AfterbootPath -IsProbe:$AfterbootIsProbe
    do {
        if ($AfterbootIsProbe) {
            & $AfterbootPath | ForEach-Object { ($AfterbootLastValue = $_) } | Out-Default
        }
        else {
            & $AfterbootPath | Out-Default # or a table would be lost at the exit
        }
        $AfterbootEndedWell = $?
    } while ($false) # a stray break ends here
}
catch {
    # PowerShell's own account quotes the script, and breaks lines where that could split a secret.
    [Console]::Error.WriteLine("Error: $($_.Exception.Message)")
    foreach ($place in $_.ScriptStackTrace -split '\r?\n' | Where-Object { !$_.Contains($PSScriptRoot) }) {
        [Console]::Error.WriteLine('  ' + $place.Replace("<ScriptBlock>, ${AfterbootPath}: ", '').Replace("${AfterbootPath}: ", '').Replace($AfterbootFolder, '.'))
    }
    if ($_.Exception.Data['ExitCode']) { exit $_.Exception.Data['ExitCode'] }
    exit 1
}

if (!$AfterbootEndedWell -and !(Test-AfterbootSuccess)) { exit $LASTEXITCODE }
if ($AfterbootLastValue -is [bool] -and !$AfterbootLastValue) { exit 1 }
if ($global:AfterbootRebootCode) { exit $global:AfterbootRebootCode }
