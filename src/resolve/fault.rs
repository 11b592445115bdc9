//! Why a run is refused before it starts.

use std::path::PathBuf;

use crate::support::fault::faults;

faults!(
    pub(crate) enum ResolveFault {
        #[cause("cannot isolate a task in {cwd}, which is outside {root}")]
        #[hint("change its `cwd`")]
        OutsideRepository { cwd: PathBuf, root: PathBuf },
        #[cause("the cache cannot be kept in {folder}, which is no folder")]
        #[hint("choose another with --cache-dir")]
        CacheIsNoFolder { folder: PathBuf },
        #[cause("the source `{source}` is no glob: {why}")]
        #[hint("write `[[]` for a bracket that is part of a name")]
        NoGlob { source: String, why: String },
        #[cause("--refresh names `{id}`, which is no task or step of this run")]
        #[hint("{suggestion}Without an id, it runs them all.")]
        UnknownRefresh { id: String, suggestion: String },
        #[cause("the {noun} `{glob}` has {{{name}}}, which only a row of a template can fill in")]
        #[hint("pass --template, or name the files")]
        PathWithoutRow { noun: &'static str, glob: String, name: String },
        #[cause(
            "the check reads $SUBAGENT_ITEM, and the record has no rows, since the run had no check"
        )]
        #[hint("pass the run's file too, with --file")]
        RowsNotRecorded,
        #[cause("--context does not fit the `parameters` of the command `{name}`:\n{faults}")]
        #[hint("correct the value")]
        ContextMisfit { faults: String, name: String },
        #[cause("the id `{taken}` is needed for a task of step `{id}`")]
        #[hint("choose another")]
        IdNeeded { taken: String, id: String },
        #[cause("`id` must be one line without braces, of at most {limit} bytes")]
        InvalidId { limit: usize },
        #[cause("the id `{id}` is used twice")]
        #[hint("give each task its own")]
        RepeatedId { id: String },
        #[cause("`each: {source}` names a step of several tasks")]
        #[hint("name one task that answers with a JSON list")]
        EachOverSeveral { source: String },
        #[cause("`task` is empty")]
        #[hint("say what the agent should do")]
        EmptyTask,
        #[cause("the message is empty")]
        EmptyReply,
        #[cause("an `each` step must use {{item}} or {{item.FIELD}} in its task")]
        ItemUnused,
        #[cause(
            "a subagent cannot start subagents: this run is nested at depth {depth}, and the limit is {limit}"
        )]
        #[hint("Do the work directly; only the outermost caller can raise --max-depth.")]
        TooDeep { depth: u32, limit: u32 },
        #[cause("the first step has no <previous>")]
        #[hint("put the text in its task, or pass it as the `input` of a pipeline")]
        NoPrevious,
        #[cause(
            "--checkpoint is for a run that changes your working tree, and an isolated one does not"
        )]
        #[hint("drop it")]
        CheckpointWithIsolation,
        #[cause("isolation and --checkpoint keep what changed in the run record")]
        #[hint("drop --no-record")]
        RecordNeeded,
        #[cause(
            "git ignores {folder}, so neither a patch nor a checkpoint would hold what is done there"
        )]
        #[hint("work in another folder")]
        IgnoredFolder { folder: PathBuf },
        #[cause("the agent's `{name}` needs `{program}`, which is not found or not executable")]
        #[hint("install it")]
        NoProgram { name: String, program: String },
        #[cause("the sandbox cannot be enforced: {why}")]
        #[hint("use a container or a virtual machine in its place")]
        NoSandbox { why: String },
        #[cause("{folder} is to be writable, but is not there")]
        #[hint("create it")]
        WritableIsMissing { folder: PathBuf },
        #[cause("{backend} would start the MCP server `{server}` outside its sandbox")]
        #[hint("choose another --backend, or leave the server out with --tools")]
        ServerOutsideSandbox { backend: String, server: String },
        #[cause("the key variable {name} is not set")]
        #[hint("export it")]
        KeyNotSet { name: String },
        #[cause("a budget cannot be enforced: `{name}` has the text format and reports no usage")]
        #[hint("Drop --max-cost and --max-tokens, and use --timeout.")]
        NoUsage { name: String },
        #[cause("--max-cost cannot be enforced: {name} reports neither cost nor model")]
        #[hint(
            "Name a --model that has a price, set `prices: {{{name}: {{input: USD, output: USD}}}}` in the config, or use --max-tokens."
        )]
        NoCostOrModel { name: String },
        #[cause(
            "--max-cost cannot be enforced: {name} reports no cost, and no price is known for `{model}`"
        )]
        #[hint(
            "Set `prices: {{{model}: {{input: USD, output: USD}}}}` (for a million tokens) in the config, or use --max-tokens."
        )]
        NoPrice { name: String, model: String },
        #[cause("no backend found: none of {clis} is on PATH, and no API key is set")]
        #[hint(
            "Either\n- install one, such as `npm install -g {package}`;\n- set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or OPENROUTER_API_KEY;\n- pass --base-url for a local model server; or\n- rehearse without a model, with --backend echo."
        )]
        NoBackend { clis: Vec<&'static str>, package: String },
        #[cause("{path}: the backend `{name}` has the unknown format `{format}`")]
        #[hint("use text, {formats}")]
        UnknownFormat { path: PathBuf, name: String, format: String, formats: String },
        #[cause("{who} has `workflow: phased`, which only the api backend runs")]
        #[hint("pass --backend api, with a key or --base-url")]
        PhasedNeedsApi { who: String },
        #[cause("{backend} cannot be given a base URL or key variable")]
        #[hint("set them in its own configuration, or use --backend api")]
        AddressNotTaken { backend: String },
        #[cause("{source}`params.{name}` would replace a part of the request that subagent sets")]
        #[hint("remove it, and use `model`, `tools` or the agent's prompt")]
        ReservedParam { source: String, name: String },
        #[cause("`setup` prepares a worktree, and this run has none")]
        #[hint("pass --isolate, or drop it")]
        SetupWithoutWorktree,
        #[cause("the agent `{name}` is disabled in {path}")]
        #[hint("remove its `enabled` or `disable` line to use it")]
        DisabledAgent { name: String, path: PathBuf },
        #[cause("`{name}` is phased, so its result has a fixed shape")]
        #[hint("remove the schema")]
        PhasedWithSchema { name: String },
        #[cause("{path}:{line}: this is not valid JSON: {error}")]
        SchemaNotJson { path: PathBuf, line: usize, error: String },
        #[cause("{reference} names no step")]
        #[hint("{suggestion}The steps are: {steps}.")]
        UnknownStep { reference: String, suggestion: String, steps: String },
        #[cause("{reference} must be the id of a step, and no more")]
        #[hint("write `{id}`")]
        NotAnId { reference: String, id: String },
        #[cause("the steps wait for each other in a cycle: {steps}")]
        #[hint("{advice}")]
        Cycle { steps: String, advice: String },
        #[cause("{written} cannot be read, since the schema has no field `{name}`")]
        #[hint("{suggestion}Its fields are: {fields}.")]
        UnknownField { written: String, name: String, suggestion: String, fields: Vec<String> },
        #[cause(
            "{written} cannot be read, since by the schema what comes before `{name}` has no fields"
        )]
        #[hint("end it there")]
        NoFields { written: String, name: String },
        #[cause("`{operand}` can never be `{value}`")]
        #[hint("{suggestion}It can be: {values}.")]
        ImpossibleValue { operand: String, value: String, suggestion: String, values: Vec<String> },
        #[cause("{written} reads a step that has no single answer")]
        #[hint("name one task that is an agent or a command, or use `status.ID`")]
        NoSingleAnswer { written: String },
        #[cause(
            "{written} is an agent's free text, which may never be just the word that is wanted"
        )]
        #[hint("give that step a `schema` with an `enum`, and compare one of its fields")]
        FreeText { written: String },
        #[cause("{written} reads a field of a command whose output is text")]
        #[hint("give that step `output: json`")]
        TextHasNoFields { written: String },
        #[cause("{written} is not known")]
        #[hint("{suggestion}A condition can read `steps.ID.FIELD`, `status.ID` and `inputs.NAME`.")]
        UnknownOperand { written: String, suggestion: String },
        #[cause("{written} is for a chain, and this run has no other steps")]
        #[hint("name a field of the answer, as in `verdict == reject`")]
        OnlyOwnFields { written: String },
        #[cause("`until` names no step of its loop, so no round could change it")]
        #[hint("test one, as in `status.ID == ok`")]
        UntilNamesNoStep,
        #[cause("the loops make over {limit} steps in all")]
        #[hint("lower `max_rounds`")]
        TooManyRounds { limit: usize },
        #[cause("the tasks in loops are over {limit} MiB in all")]
        #[hint("lower `max_rounds`, or put long text in a file and name that")]
        RoundsTooLarge { limit: usize },
        #[cause("`continue: {id}` names a step that is not one task of an agent")]
        #[hint("name the step whose conversation is to go on")]
        NoConversation { id: String },
        #[cause("{placeholder} is not filled in, since no value is put into a command")]
        #[hint("{fix}")]
        PlaceholderInCommand { placeholder: String, fix: String },
        #[cause("this command may write, and the run is --read-only")]
        #[hint("if it changes nothing, give its step `read_only: true`")]
        CommandMayWrite,
        #[cause("there is no input `{name}`")]
        #[hint("{suggestion}The inputs are: {inputs}.")]
        UnknownInput { name: String, suggestion: String, inputs: Vec<String> },
        #[cause("there is no input `{name}`, nor any other")]
        #[hint("a pipeline declares them under `inputs`, and --input gives {{input}}")]
        NoInputs { name: String },
        #[cause("the input `{name}`{about} has no value")]
        #[hint("pass it with --set {name}=VALUE")]
        InputNotSet { name: String, about: String },
        #[cause("--fail-if judges the last step, and that has an `if`, so it may give no answer")]
        #[hint("give `fail_if` to the step whose answer you mean")]
        NothingToJudge,
        #[cause("the input `{name}` is not the number, or the true or false, that `{test}` needs")]
        #[hint("set it to one, or put the condition's value in quotes to compare texts")]
        InputMisfit { name: String, test: String },
        #[cause("the input `{name}` is run as a command, so a caller cannot set it")]
        #[hint("only the pipeline's own `default` can")]
        CommandFromCaller { name: String },
        #[cause("only the task of an agent or a command can be stubbed")]
        #[hint("an approval is passed by `subagent resume --approve`, and a loop by its steps")]
        StubWithoutAnswer,
        #[cause("step `{id}` has no such round")]
        #[hint("count from 1 up to `max_rounds`, or leave it out for every round")]
        NoSuchRound { id: String },
        #[cause("{{steps.diff}} needs a git repository, and {root} is none")]
        #[hint("run `git init` there")]
        DiffWithoutRepository { root: PathBuf },
        #[cause("an approval that nobody is here to give waits in the run record")]
        #[hint("drop --no-record")]
        ApprovalWithoutRecord,
        #[cause("{{{name}}} is misspelt")]
        #[hint("write {{steps.{id}}}")]
        MisspeltStep { name: String, id: String },
        #[cause("{{{name}}} is misspelt")]
        #[hint("write {{{meant}}}, or {{{{{name}}}}} for the text itself")]
        Misspelt { name: String, meant: String },
        #[cause("{{input}} has no value")]
        #[hint("pass it with --input TEXT")]
        NoInput,
        #[cause("{{item}} has a value only in an `each` step")]
        #[hint("add `each`, or write {{{{item}}}} for the text itself")]
        ItemOutsideEach,
        #[cause("no task of this run has candidates")]
        #[hint("--pick needs --best-of, which is for the tasks of agents")]
        NoContest,
        #[cause(
            "`best_of` is for a step that is one task, and not for `each` or a `parallel` group"
        )]
        #[hint("make it a step of its own, or use `subagent parallel --best-of`")]
        ContestAmongSeveral,
        #[cause("--matrix has `{value}` twice for `{key}`")]
        #[hint("use --repeat to run a variant more often")]
        RepeatedValue { key: String, value: String },
        #[cause(
            "the backend or the model is chosen twice, among the lists of --matrix and --best-of"
        )]
        #[hint("keep it in one of them")]
        ChosenTwice,
        #[cause("--matrix makes more than {limit} variants")]
        #[hint("give fewer values")]
        TooManyVariants { limit: usize },
        #[cause(
            "--matrix and --repeat make {factor} tasks of each of {written}, which is over the limit of {limit} in all"
        )]
        #[hint("split the cases, or repeat them less often")]
        TooManyTrials { written: usize, factor: usize, limit: usize },
        #[cause(
            "the tasks come to more than {limit} MiB with all their candidates, variants and repeats"
        )]
        #[hint("name long texts by their files, or split the batch")]
        CopiesTooLarge { limit: usize },
        #[cause(
            "the agent may write, so each of its tries needs a worktree, and {root} is no git repository"
        )]
        #[hint("add --read-only, or run `git init` there")]
        EvalWithoutRepository { root: PathBuf },
        #[cause("this run is an eval, whose table would then mix two set-ups")]
        #[hint("start a new run with these flags, and use `subagent runs compare`")]
        EvalAmended,
    }
);
