//! Why a run is refused before it starts.

use std::path::PathBuf;

use crate::support::fault::faults;

faults!(
    pub(crate) enum ResolveFault {
        #[cause("cannot isolate a task in {cwd}, which is outside {root}")]
        #[hint("change its `cwd`")]
        OutsideRepository { cwd: PathBuf, root: PathBuf },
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
        #[hint("put the text in its task")]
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
        #[cause("{reference} names no earlier step, and there is none")]
        NoStepBefore { reference: String },
        #[cause("{reference} names no earlier step")]
        #[hint("{suggestion}The earlier steps are: {steps}.")]
        UnknownStep { reference: String, suggestion: String, steps: Vec<String> },
        #[cause("{{{name}}} is misspelt")]
        #[hint("write {{steps.{id}}}")]
        MisspeltStep { name: String, id: String },
        #[cause("{{{name}}} is misspelt")]
        #[hint("write {{input}}, or {{{{{name}}}}} for the text itself")]
        MisspeltInput { name: String },
        #[cause("{{input}} has no value")]
        #[hint("pass it with --input TEXT")]
        NoInput,
        #[cause("{{item}} has a value only in an `each` step")]
        #[hint("add `each`, or write {{{{item}}}} for the text itself")]
        ItemOutsideEach,
    }
);
