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

[string] $AfterbootPath = [IO.Path]::Combine([Environment]::CurrentDirectory, $AfterbootName)
[string] $AfterbootReadsExitCode = 'LASTEXITCODE|\$\?'
$global:AfterbootRebootCode = 0

# PowerShell's own account of an error quotes the script, and breaks lines where that could split a secret.
function Write-AfterbootError([string] $Message, [string[]] $Places) {
    [Console]::Error.WriteLine("Error: $Message")
    foreach ($place in $Places) { [Console]::Error.WriteLine('  ' + $place.Replace("<ScriptBlock>, ${AfterbootPath}: ", '')) }
}

# Exits with the last program's code, unless that means success. One that asks for a reboot is kept for the end.
function Confirm-AfterbootExitCode {
    [long] $unsigned = [long] $global:LASTEXITCODE -band [uint32]::MaxValue
    if ($unsigned -eq 0 -or $AfterbootSuccessCodes -match "\b$unsigned\b") { return }
    if ($unsigned -notin 3010, 1641) { exit $global:LASTEXITCODE }
    $global:AfterbootRebootCode = $global:LASTEXITCODE
}

# Follows a statement that has failed without an error. It has the names of its commands, with '' for a path or a variable.
function Stop-AfterbootAtProgram([string[]] $Names) {
    Set-StrictMode -Off
    $programs = @($Names | Where-Object { !$_ -or (Get-Command $_ -ErrorAction Ignore).CommandType -in 'Application', 'ExternalScript' })
    if ($programs.Count -and $ErrorActionPreference -eq 'Stop') { Confirm-AfterbootExitCode }
}

# Script blocks and classes are left out, since they may run where this wrapper is not.
function Get-AfterbootStatement([Management.Automation.Language.ScriptBlockAst] $Script) {
    $functions = $Script.FindAll({ $args[0] -is [Management.Automation.Language.FunctionDefinitionAst] }, $false)
    foreach ($body in @($Script) + @($functions | Where-Object { $_.Parent -isnot [Management.Automation.Language.MemberAst] } | ForEach-Object Body)) {
        $body.FindAll({
                $args[0] -is [Management.Automation.Language.PipelineBaseAst] -and
                $args[0].Parent.GetType().Name -in 'NamedBlockAst', 'StatementBlockAst'
            }, $false)
    }
}

# Tells whether a statement ends in a program that may have no console, as installers do. PowerShell waits for one only in mid-pipeline.
function Test-AfterbootUnawaited([Management.Automation.Language.Ast] $Statement) {
    if ($Statement -isnot [Management.Automation.Language.PipelineAst]) { return $false }
    $last = $Statement.PipelineElements[-1]
    if ($last -isnot [Management.Automation.Language.CommandAst]) { return $false }
    [string] $name = $last.CommandElements[0].Extent.Text.Trim('"', "'")
    $program = Get-Command $name -CommandType Application -ErrorAction Ignore | Select-Object -First 1
    if (!$program -or $program.Extension -ne '.exe') { return $name -like '*.exe' } # which the script has yet to fetch or to name
    [int] $headerPointer, [int] $subsystemOffset, [int] $windowed = 60, 92, 2
    $file = [IO.BinaryReader]::new([IO.File]::OpenRead($program.Path))
    try {
        $file.BaseStream.Position = $headerPointer
        $file.BaseStream.Position = $file.ReadInt32() + $subsystemOffset
        return $file.ReadInt16() -eq $windowed
    }
    finally { $file.Dispose() }
}

# PowerShell goes on after a program has failed. So each statement gets a test at the end of
# its own line, which keeps the lines' numbers, unless the next line of code reads the exit code itself.
function Add-AfterbootTest([Management.Automation.Language.ScriptBlockAst] $Script) {
    [string] $text = $Script.Extent.Text
    [regex] $judged = [regex]::new("\G(?>[\s;})]+|#.*)*.*($AfterbootReadsExitCode)", 'IgnoreCase')
    $tested = [Text.StringBuilder]::new($text)
    foreach ($statement in Get-AfterbootStatement $Script | Sort-Object { $_.Extent.EndOffset } -Descending) {
        $commands = @($statement.FindAll({ $args[0] -is [Management.Automation.Language.CommandAst] }, $false))
        if (!$commands.Count) { continue }
        [string] $addition = ''
        if (Test-AfterbootUnawaited $statement) { $addition += ' | Write-Output' }
        if (!$judged.IsMatch($text, $statement.Extent.EndOffset)) {
            $names = $commands | ForEach-Object { "'" + ($_.GetCommandName() -replace '^.*[^\w.-].*$') + "'" }
            $addition += if ($statement.Extent.Text.Contains('--%')) { "`n" } else { '; ' } # after --% a semicolon is an argument
            $addition += "if (!`$?) { Stop-AfterbootAtProgram $($names -join ',') }"
        }
        [void] $tested.Insert($statement.Extent.EndOffset, $addition)
    }
    [IO.File]::WriteAllText($AfterbootPath, $tested.ToString(), [Text.UTF8Encoding]::new($true))
}

$AfterbootMistakes = $null
$AfterbootScript = [Management.Automation.Language.Parser]::ParseFile($AfterbootPath, [ref] $null, [ref] $AfterbootMistakes)
if ($AfterbootMistakes) {
    Write-AfterbootError $AfterbootMistakes[0].Message "at line $($AfterbootMistakes[0].Extent.StartLineNumber)"
    exit 1
}
Add-AfterbootTest $AfterbootScript

$global:LASTEXITCODE = 0
$AfterbootAnswer = $null
try {
    if ($AfterbootIsProbe) {
        & $AfterbootPath | ForEach-Object { ($AfterbootAnswer = $_) } | Out-Default
    }
    else {
        & $AfterbootPath | Out-Default # or a table would be lost at the exit
    }
    [bool] $AfterbootEndedWell = $?
}
catch {
    Write-AfterbootError $_.Exception.Message ($_.ScriptStackTrace -split '\r?\n' | Where-Object { !$_.Contains($PSCommandPath) })
    exit 1
}

# The last program may have run in a script block, so its code counts too, unless the script reads such codes itself.
if (!$AfterbootEndedWell -or $AfterbootScript.Extent.Text -notmatch $AfterbootReadsExitCode) { Confirm-AfterbootExitCode }
if ($AfterbootAnswer -is [bool] -and !$AfterbootAnswer) { exit 1 }
exit $global:AfterbootRebootCode
