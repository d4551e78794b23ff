# Prints what is wrong with each script: a syntax error, syntax that only PowerShell 7 has, or a parameter without a type.
using namespace System.Management.Automation.Language
param([Parameter(ValueFromRemainingArguments)] [string[]] $Paths)
$ErrorActionPreference = 'Stop'

$newer = [TokenKind[]] ('AndAnd', 'OrOr', 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket', 'Clean')
foreach ($path in $Paths) {
    $tokens = $errors = $null
    $tree = [Parser]::ParseFile($path, [ref] $tokens, [ref] $errors)
    $errors | ForEach-Object { "${path}: $_" }
    $tokens | Where-Object Kind -in $newer | ForEach-Object { "${path}: Windows PowerShell has no $($_.Text)" }
    $tree.FindAll({ $args[0] -is [ParameterAst] -and $args[0].StaticType -eq [object] }, $true) | ForEach-Object { "${path}: $($_.Name) has no type" }
    if ([IO.File]::ReadAllText($path) -cmatch '\P{IsBasicLatin}') { "${path}: Windows PowerShell misreads what is not ASCII" }
}
