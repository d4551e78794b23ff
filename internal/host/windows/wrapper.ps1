# Runs a step's script so that it stops at its first error, prints UTF-8 and ends with a true exit code.
# It is for Windows PowerShell 5.1 and PowerShell 7. The script sees these names, so each starts with Afterboot.
param([string] $AfterbootName, [Alias('IsProbe')] [switch] $AfterbootIsProbe)

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
[Console]::OutputEncoding = $OutputEncoding = [Text.UTF8Encoding]::new($false)
if (Test-Path Variable:PSStyle) { $PSStyle.OutputRendering = 'PlainText' }

[string] $AfterbootPath = [IO.Path]::Combine([Environment]::CurrentDirectory, $AfterbootName)
[string] $AfterbootReadsExitCode = 'LASTEXITCODE|\$\?'
$global:AfterbootNeedsReboot = $false

# PowerShell's own account of an error quotes the script, and breaks lines where that could split a secret.
function Write-AfterbootError([string] $Message, [string[]] $Places) {
    [Console]::Error.WriteLine("Error: $Message")
    foreach ($place in $Places) { [Console]::Error.WriteLine('  ' + $place.Replace("<ScriptBlock>, ${AfterbootPath}: ", '')) }
}

# Follows a statement that has failed without an error. If it has run a program, that has failed. An empty name is one that was computed.
function Stop-AfterbootAtProgram([string[]] $Names) {
    $programs = @($Names | Where-Object { !$_ -or (Get-Command $_ -ErrorAction Ignore).CommandType -in 'Application', 'ExternalScript' })
    if (!$programs.Count -or !$global:LASTEXITCODE) { return }
    if ($global:LASTEXITCODE -ne 3010) { exit $global:LASTEXITCODE }
    $global:AfterbootNeedsReboot = $true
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

# PowerShell goes on after a program has failed. So each statement gets a test at the end of
# its own line, which keeps the lines' numbers, unless the next line of code reads the exit code itself.
function Add-AfterbootTest([Management.Automation.Language.ScriptBlockAst] $Script) {
    [string] $text = $Script.Extent.Text
    [regex] $judged = [regex]::new("\G(?>[\s;})]+|#.*)*.*($AfterbootReadsExitCode)", 'IgnoreCase')
    $tested = [Text.StringBuilder]::new($text)
    foreach ($statement in Get-AfterbootStatement $Script | Sort-Object { $_.Extent.EndOffset } -Descending) {
        $commands = @($statement.FindAll({ $args[0] -is [Management.Automation.Language.CommandAst] }, $false))
        if (!$commands.Count -or $judged.IsMatch($text, $statement.Extent.EndOffset)) { continue }
        $names = $commands | ForEach-Object { "'" + ($_.GetCommandName() -replace '^.*[^\w.-].*$') + "'" }
        [string] $break = if ($statement.Extent.Text.Contains('--%')) { "`n" } else { '; ' } # after --% a semicolon is an argument
        [void] $tested.Insert($statement.Extent.EndOffset, "${break}if (!`$?) { Stop-AfterbootAtProgram $($names -join ',') }")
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

# The last program's code counts too, since it may have run in a script block, unless the script reads such codes itself.
[bool] $AfterbootJudges = $AfterbootScript.Extent.Text -match $AfterbootReadsExitCode
if ($LASTEXITCODE -and !($AfterbootEndedWell -and $AfterbootJudges)) { exit $LASTEXITCODE }
if ($AfterbootAnswer -is [bool] -and !$AfterbootAnswer) { exit 1 }
if ($global:AfterbootNeedsReboot) { exit 3010 }
exit 0
