# PowerShell goes on after a program has failed, and does not wait for an installer that has no console.
# This mends both in the saved copy of a step's script. All that it adds stands on the lines that are there, which keeps their numbers.
using namespace System.Management.Automation.Language

param([string] $Path, [switch] $IsProbe)

$mistakes = $null
[ScriptBlockAst] $script = [Parser]::ParseFile($Path, [ref] $null, [ref] $mistakes)
if ($mistakes) { throw "$($mistakes[0].Message)`n  at line $($mistakes[0].Extent.StartLineNumber)" }

$functions = @{}
foreach ($function in $script.FindAll({ $args[0] -is [FunctionDefinitionAst] }, $true)) { $functions[$function.Name] = $function.Body }
[string[]] $builtIn = (Get-Alias).Name + (Get-ChildItem Function:).Name
[string] $cmdletName = '^(\w[\w.]*\\)?(' + ((Get-Verb).Verb + 'ForEach', 'Where', 'Sort', 'Tee' -join '|') + ')-\w+$'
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
    $name -notmatch $cmdletName -and !$functions.ContainsKey($name) -and $name -notin $builtIn
}

# Leaves out what may run elsewhere or be read as data, such as a job's script block or a filter for Active Directory.
function Test-RunsHere([Ast] $Part) {
    for ($outer = $Part; $outer; $outer = $outer.Parent) {
        if ($outer -is [ParameterAst] -or $outer -is [MemberAst] -or $outer -is [DataStatementAst] -or $outer -is [ConfigurationDefinitionAst]) { return $false }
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

# Tells whether a variable is only printed.
function Test-Printed([Ast] $Variable) {
    [Ast] $statement = Get-Statement $Variable
    for ($outer = $Variable; $outer -ne $statement.Parent; $outer = $outer.Parent) {
        if ($outer -is [ExpandableStringExpressionAst] -or ($outer -is [CommandAst] -and $outer.GetCommandName() -like 'Write-*')) { return $true }
    }
    $false
}

# Returns the first program in a part, or the first reading of one of these variables. It looks into a function that the part calls.
function Find-News([Ast] $Part, [string[]] $Names, [switch] $IsCalled) {
    foreach ($inner in $Part.FindAll({ $true }, $false)) {
        if (Test-Program $inner) { return $inner }
        if ($inner -is [VariableExpressionAst] -and ($inner.VariablePath.UserPath -replace '^global:') -in $Names -and !(Test-Printed $inner)) { return $inner }
        if ($IsCalled -or $inner -isnot [CommandAst] -or !$functions["$($inner.GetCommandName())"]) { continue }
        $news = Find-News $functions[$inner.GetCommandName()] 'LASTEXITCODE' -IsCalled
        if ($news) { return $news }
    }
}

# Returns what the script comes to first after a statement: its next program, or a reading of the exit code.
function Get-Sequel([Ast] $Statement) {
    [string[]] $names = '?', 'LASTEXITCODE'
    for ($part = $Statement; $part.Parent -and $part -isnot [FunctionDefinitionAst]; $part = $part.Parent) {
        if ($part -is [LoopStatementAst]) { # whose next round may run the program again
            if ($part.Condition) { Find-News $part.Condition $names }
            return
        }
        if ($part.Parent -isnot [NamedBlockAst] -and $part.Parent -isnot [StatementBlockAst]) { continue }
        foreach ($next in $part.Parent.Statements) {
            if ($next.Extent.StartOffset -lt $part.Extent.EndOffset -or $next -is [FunctionDefinitionAst]) { continue }
            $news = Find-News $next $names
            if ($news) { return $news }
            $names = 'LASTEXITCODE' # each statement sets $? anew
        }
    }
}

# Tells whether a program's failure is expected: in the head of an if or a loop, before ||, or where its pipeline may be cut short.
function Test-MayFail([CommandAst] $Command, [Ast] $Statement) {
    for ($part = $Command; $part -ne $Statement; $part = $part.Parent) {
        if ($part.Parent -is [IfStatementAst] -or $part.Parent -is [LabeledStatementAst]) { return $true }
        if ($part.Parent.GetType().Name -eq 'PipelineChainAst' -and $part.Parent.Operator -eq 'OrOr' -and $part.Parent.LhsPipelineChain -eq $part) { return $true }
    }
    $Command.Parent.Extent.Text -match '\|\s*Select(-Object)?\s[^|]*-First'
}

# Tells whether it takes a call to find a command's name, which must then not be made twice.
function Test-Computed([CommandAst] $Command) {
    [bool] $Command.CommandElements[0].Find({ $args[0] -is [CommandAst] -or $args[0] -is [InvokeMemberExpressionAst] }, $false)
}

# Returns an expression for a command's name.
function Get-Name([CommandAst] $Command) {
    $name = $Command.CommandElements[0]
    if (Test-Computed $Command) { return "`$global:AfterbootName$($name.Extent.StartOffset)" }
    if ($name.Extent.Text -match '^["''$(]') { return "($($name.Extent.Text))" }
    if ($name -is [ExpandableStringExpressionAst]) { return "`"$($name.Extent.Text)`"" }
    "'$([CodeGeneration]::EscapeSingleQuotedStringContent($Command.GetCommandName()))'"
}

# Windows PowerShell makes an error of each line that a program writes to a redirected standard error.
function Add-Tolerance([CommandAst] $Command) {
    [string] $feed = if ($Command.Parent.PipelineElements[0] -ne $Command) { '$input | ' } else { '' }
    Add-Around $Command 2 "& { `$ErrorActionPreference = 'Continue'; $feed" ' | Wait-AfterbootProgram } @args'
}

# Where the output is captured already, one more pipe changes nothing. Elsewhere a daemon would hold it open, so only a windowed program gets it.
function Add-Wait([CommandAst] $Command) {
    [PipelineAst] $pipeline = $Command.Parent
    if ($pipeline.PipelineElements[-1] -ne $Command -or $pipeline.Extent.Text.EndsWith('&')) { return } # the latter is for the background
    [string] $oneLine = $pipeline.Extent.Text -replace '`\r?\n', ' '
    [bool] $isCaptured = $pipeline.Parent -isnot [NamedBlockAst] -and $pipeline.Parent -isnot [StatementBlockAst]
    if ($isCaptured -or $oneLine.Contains("`n") -or (Test-Computed $Command)) { return Add-Around $pipeline 3 '' ' | Wait-AfterbootProgram' }
    Add-Around $pipeline 3 "if (Test-AfterbootWindowed $(Get-Name $Command)) { $oneLine | Wait-AfterbootProgram } else { " ' }'
}

# Sees to it that a program is awaited, and leaves its exit code.
function Add-Care([CommandAst] $Command) {
    if (Test-Computed $Command) { Add-Around $Command.CommandElements[0] 1 "($(Get-Name $Command) = " ')' }
    if (Test-DropsExitCode $Command) {
        return Add-Around $Command 2 '' ' -PassThru | ForEach-Object { $AfterbootProcess = $_ } -End { $global:LASTEXITCODE = $AfterbootProcess.ExitCode }'
    }
    if ($Command.InvocationOperator -eq 'Dot' -or $Command.GetCommandName() -in $evaluators -or $Command.CommandElements[0].Extent.Text -match '\.ps1\W*$') { return }
    [bool] $redirects = @($Command.Redirections | Where-Object FromStream -in 'Error', 'All').Count
    if ($redirects -and "$(Get-Sequel (Get-Statement $Command))" -ne '$?') { return Add-Tolerance $Command } # after which $? would be true
    Add-Wait $Command
}

function Add-Test([Ast] $Statement, [CommandAst] $Command) {
    $sequel = Get-Sequel $Statement
    if ((Test-MayFail $Command $Statement) -or "$sequel" -eq '$?') { return }
    [bool] $isJudged = $sequel -is [VariableExpressionAst] -or ($Command.GetCommandName() -in $evaluators -and "$Command" -match 'LASTEXITCODE')
    [string] $reset = if ("$Statement" -match 'LASTEXITCODE|\$\?') { '' } else { '$global:LASTEXITCODE = 0; ' }
    [string] $test = "Confirm-AfterbootProgram `$? $(Get-Name $Command)$(if ($isJudged) { ' -IsJudged' })"
    if ($Statement -is [ReturnStatementAst]) { return Add-Around $Statement 5 "${reset}try { " " } finally { $test }" }
    Add-Around $Statement 5 $reset "; $test"
}

# Has the value of a probe's last statement judged, in whichever branch that is. One that prints, or ends in a program, answers by its exit code alone.
function Add-Answer([Ast] $Last) {
    if ($Last -is [ReturnStatementAst]) { return Add-Answer $Last.Pipeline }
    if ($Last -is [NamedBlockAst] -or $Last -is [StatementBlockAst]) { return Add-Answer ($Last.Statements | Select-Object -Last 1) }
    if ($Last -is [TryStatementAst]) { return Add-Answer $Last.Body }
    if ($Last -is [IfStatementAst]) {
        foreach ($branch in @($Last.Clauses.Item2) + $Last.ElseClause) { Add-Answer $branch }
        if (!$Last.ElseClause -and "$Last" -match '\$true\s*}$') { Add-Around $Last 4 '' ' else { Confirm-AfterbootAnswer @() }' }
    }
    if ($Last -isnot [PipelineAst]) { return }
    $end = $Last.PipelineElements[-1]
    if ((Test-Program $end) -or ($end -is [CommandAst] -and $end.GetCommandName() -match '^(Out-|Write-Host$)')) { return }
    Add-Around $Last 4 'Confirm-AfterbootAnswer @(' ')'
}

$lastProgramOf = @{}
foreach ($command in $script.FindAll({ (Test-Program $args[0]) -and (Test-RunsHere $args[0]) }, $true)) {
    Add-Care $command
    $statement = Get-Statement $command
    $known = $lastProgramOf[$statement]
    if (!$known -or $known.Extent.EndOffset -lt $command.Extent.EndOffset) { $lastProgramOf[$statement] = $command }
}
foreach ($statement in $lastProgramOf.Keys) { Add-Test $statement $lastProgramOf[$statement] }
if ($IsProbe) { Add-Answer $script.EndBlock }
if (!$additions.Count) { return }

$text = [Text.StringBuilder]::new($script.Extent.StartScriptPosition.GetFullScript())
foreach ($addition in $additions | Sort-Object { $_.At }, { $_.Order } -Descending) { [void] $text.Insert($addition.At, $addition.Text) }
[IO.File]::WriteAllText($Path, $text.ToString(), [Text.UTF8Encoding]::new($true))
