# PowerShell goes on after a program has failed, and does not wait for an installer that has no console.
# This mends both in the saved copy of a step's script. All that it adds stands on the lines that are there, which keeps their numbers.
using namespace System.Management.Automation.Language

param([string] $Path, [switch] $IsProbe)

$mistakes = $null
[ScriptBlockAst] $script = [Parser]::ParseFile($Path, [ref] $null, [ref] $mistakes)
if ($mistakes) { throw "$($mistakes[0].Message)`n  at line $($mistakes[0].Extent.StartLineNumber)" }

[string[]] $functions = @($script.FindAll({ $args[0] -is [FunctionDefinitionAst] }, $true) | ForEach-Object Name)
[string[]] $aliases = (Get-Alias).Name
[string] $cmdletName = '(^|\\)(' + ((Get-Verb).Verb + 'ForEach', 'Where', 'Sort', 'Tee' -join '|') + ')-\w+$'
[string[]] $evaluators = 'Invoke-Expression', 'iex', 'Invoke-Command', 'icm'
$additions = [Collections.Generic.List[object]]::new()

# Puts text before and after a part of the script. Of two additions at one place, that with the higher level is on the outside.
function Add-Around([Ast] $Part, [int] $Level, [string] $Before, [string] $After) {
    if ($Part.Extent.Text.Contains('--%') -and $After -notmatch '^ \|') { $After = "`n$After" } # only a pipe or the line's end stops that
    $additions.Add(@{ At = $Part.Extent.StartOffset; Order = - $Level; Text = $Before })
    $additions.Add(@{ At = $Part.Extent.EndOffset; Order = $Level; Text = $After })
}

function Test-Parameter([CommandAst] $Command, [string] $Name) {
    [bool] ($Command.CommandElements | Where-Object { $_ -is [CommandParameterAst] -and $Name.StartsWith($_.ParameterName, 'OrdinalIgnoreCase') })
}

# Start-Process -Wait drops the exit code, unless it has -PassThru. Splatted parameters may have that.
function Test-DropsExitCode([CommandAst] $Command) {
    $Command.GetCommandName() -in 'Start-Process', 'start', 'saps' -and (Test-Parameter $Command Wait) -and
    !(Test-Parameter $Command PassThru) -and !($Command.CommandElements | Where-Object { $_ -is [VariableExpressionAst] -and $_.Splatted })
}

# Tells whether a part may start a program. It goes by the name alone, since the script may have yet to install it.
function Test-Program([Ast] $Part) {
    if ($Part -isnot [CommandAst] -or $Part.CommandElements[0] -is [ScriptBlockExpressionAst]) { return $false }
    [string] $name = $Part.GetCommandName()
    if (!$name -or $name -in $evaluators -or (Test-DropsExitCode $Part)) { return $true }
    $name -notmatch $cmdletName -and $name -notin $functions -and $name -notin $aliases
}

# Leaves out what may run elsewhere or be read as data, such as a job's script block or a filter for Active Directory.
function Test-RunsHere([Ast] $Part) {
    for ($outer = $Part; $outer; $outer = $outer.Parent) {
        if ($outer -is [MemberAst] -or $outer -is [DataStatementAst] -or $outer -is [ConfigurationDefinitionAst]) { return $false }
        if ($outer -is [FunctionDefinitionAst] -and $outer.IsWorkflow) { return $false }
        if ($outer -isnot [ScriptBlockExpressionAst]) { continue }
        $command = $outer.Parent
        if ($command -isnot [CommandAst]) { return $false }
        [bool] $isLoop = $command.GetCommandName() -in 'ForEach-Object', 'foreach', '%' -and !(Test-Parameter $command Parallel)
        if (!$isLoop -and $command.CommandElements[0] -ne $outer) { return $false }
    }
    $true
}

# Returns the statement that a part belongs to, from inside $( ) and @( ) too.
function Get-Statement([Ast] $Part) {
    while ($Part.Parent -and $Part.Parent -isnot [NamedBlockAst] -and ($Part.Parent -isnot [StatementBlockAst] -or $Part.Parent.Parent -is [ExpressionAst])) {
        $Part = $Part.Parent
    }
    $Part
}

# Returns LASTEXITCODE or ? if the script reads that after a statement and before its next program. To print it is not to read it.
function Get-Reading([Ast] $Statement) {
    [string[]] $names = '?', 'LASTEXITCODE'
    $isNews = {
        (Test-Program $args[0]) -or ($args[0] -is [VariableExpressionAst] -and $args[0].Parent -isnot [ExpandableStringExpressionAst] -and
            ($args[0].VariablePath.UserPath -replace '^global:') -in $names)
    }
    for ($part = $Statement; $part.Parent -and $part -isnot [FunctionDefinitionAst]; $part = $part.Parent) {
        if ($part.Parent -isnot [NamedBlockAst] -and $part.Parent -isnot [StatementBlockAst]) { continue }
        foreach ($next in $part.Parent.Statements) {
            if ($next.Extent.StartOffset -lt $part.Extent.EndOffset -or $next -is [FunctionDefinitionAst]) { continue }
            $news = $next.Find($isNews, $false)
            if ($news -is [CommandAst]) { return '' }
            if ($news) { return $news.VariablePath.UserPath }
            $names = 'LASTEXITCODE' # each statement sets $? anew
        }
    }
    ''
}

# Returns a script block that gives a command's name.
function Get-Name([CommandAst] $Command) {
    $name = $Command.CommandElements[0]
    if ($name.Extent.Text -match '^["''$(]') { return "{ $($name.Extent.Text) }" }
    if ($name -is [ExpandableStringExpressionAst]) { return "{ `"$($name.Extent.Text)`" }" }
    "{ '$([CodeGeneration]::EscapeSingleQuotedStringContent($Command.GetCommandName()))' }"
}

# Where the output is captured already, one more pipe changes nothing. Elsewhere a daemon would hold it open, so only a windowed program gets it.
function Add-Wait([CommandAst] $Command) {
    [PipelineAst] $pipeline = $Command.Parent
    if (Test-DropsExitCode $Command) {
        return Add-Around $Command 1 '' ' -PassThru | ForEach-Object { $AfterbootProcess = $_ } -End { $global:LASTEXITCODE = $AfterbootProcess.ExitCode }'
    }
    if ($pipeline.PipelineElements[-1] -ne $Command -or $Command.InvocationOperator -eq 'Dot' -or $Command.GetCommandName() -in $evaluators) { return }
    if ($pipeline.Extent.Text.EndsWith('&')) { return } # it is meant for the background
    if ($pipeline.Parent -isnot [NamedBlockAst] -and $pipeline.Parent -isnot [StatementBlockAst]) {
        return Add-Around $pipeline 2 '' ' | Wait-AfterbootProgram'
    }
    [string] $oneLine = $pipeline.Extent.Text -replace '`\r?\n', ' '
    Add-Around $pipeline 2 "if (Test-AfterbootWindowed $(Get-Name $Command)) { $oneLine | Wait-AfterbootProgram } else { " ' }'
}

function Add-Test([Ast] $Statement, [CommandAst] $Command) {
    [bool] $isCondition = $Statement -isnot [PipelineBaseAst] -and $Statement -isnot [ReturnStatementAst]
    [bool] $isCutShort = $Command.Parent.Extent.Text -match '\|\s*Select(-Object)?\s[^|]*-First'
    [string] $reading = Get-Reading $Statement
    if ($isCondition -or $isCutShort -or $reading -eq '?') { return }

    [string] $before = if ($Statement.Extent.Text -match 'LASTEXITCODE|\$\?') { '' } else { '$global:LASTEXITCODE = 0; ' }
    [string] $after = '$AfterbootWent = $?; '
    # Windows PowerShell makes an error of each line that a program writes to a redirected standard error.
    [bool] $redirects = @($Command.Redirections | Where-Object FromStream -in 'Error', 'All').Count
    if ($redirects) {
        $before += '$AfterbootPreference = $ErrorActionPreference; $ErrorActionPreference = ''Continue''; '
        $after += '$ErrorActionPreference = $AfterbootPreference; '
    }
    $after += "Confirm-AfterbootProgram `$AfterbootWent $(Get-Name $Command)$(if ($reading) { ' -IsJudged' })"
    if ($redirects -or $Statement -is [ReturnStatementAst]) { return Add-Around $Statement 3 "${before}try { " " } finally { $after }" }
    Add-Around $Statement 3 $before "; $after"
}

# A last line that prints, or that ends in a program, answers by its exit code alone.
function Add-Answer([Ast] $Last) {
    if ($Last -isnot [PipelineAst]) { return }
    $end = $Last.PipelineElements[-1]
    if ((Test-Program $end) -or ($end -is [CommandAst] -and $end.GetCommandName() -match '^(Out-|Write-Host$)')) { return }
    Add-Around $Last 2 '$AfterbootAnswer = @(' ')'
    Add-Around $Last 4 '' '; Confirm-AfterbootAnswer $AfterbootAnswer'
}

$lastProgramOf = @{}
foreach ($command in $script.FindAll({ (Test-Program $args[0]) -and (Test-RunsHere $args[0]) }, $true)) {
    Add-Wait $command
    $statement = Get-Statement $command
    $known = $lastProgramOf[$statement]
    if (!$known -or $known.Extent.EndOffset -lt $command.Extent.EndOffset) { $lastProgramOf[$statement] = $command }
}
foreach ($statement in $lastProgramOf.Keys) { Add-Test $statement $lastProgramOf[$statement] }
if ($IsProbe -and $script.EndBlock.Statements.Count) { Add-Answer $script.EndBlock.Statements[-1] }
if (!$additions.Count) { return }

$text = [Text.StringBuilder]::new($script.Extent.StartScriptPosition.GetFullScript())
foreach ($addition in $additions | Sort-Object { $_.At }, { $_.Order } -Descending) { [void] $text.Insert($addition.At, $addition.Text) }
[IO.File]::WriteAllText($Path, $text.ToString(), [Text.UTF8Encoding]::new($true))
