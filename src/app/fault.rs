//! Why a command cannot do what it was asked.

use std::path::PathBuf;

use crate::support::fault::faults;

faults!(
    pub(crate) enum AppFault {
        #[cause("this run cannot be planned again from a file")]
        #[hint(
            "That takes a run that `parallel` or `chain` has started with this version of subagent."
        )]
        NoRecipe,
        #[cause(
            "the file changes whether the run is isolated, so the work that is done cannot be kept"
        )]
        #[hint("start a new run")]
        OtherWorkspace,
        #[cause(
            "no run began with {file}, and it has none of the finished tasks of the latest, {id}"
        )]
        #[hint("start a new run, or give that id to plan it again all the same")]
        OtherPlan { id: String, file: PathBuf },
        #[cause("{path} already exists")]
        #[hint("change it with `subagent agents edit {name}`, or choose another name")]
        AgentExists { path: PathBuf, name: String },
        #[cause("`{name}` is bundled")]
        #[hint("make a copy to edit with `subagent agents new {name} --from {name}`")]
        AgentIsBundled { name: String },
        #[cause("no editor is set")]
        #[hint("set EDITOR, or open {path} yourself")]
        NoEditor { path: PathBuf },
        #[cause("the editor `{editor}` failed")]
        #[hint("check EDITOR, then run `subagent agents validate`")]
        EditorFailed { editor: String },
        #[cause("a saved agent needs a profile")]
        #[hint("pass --profile with one from `subagent profiles list`")]
        NoProfile,
        #[cause("nothing was applied, since no task that changed files succeeded")]
        NoSuccessToApply,
        #[cause("the record of run {id} has no room to grow")]
        #[hint("free some space and try again")]
        NoRoom { id: String },
        #[cause("there is no apply to take back")]
        NoApply,
        #[cause("run {run} has no checkpoint")]
        #[hint("pass --checkpoint to a run to get one")]
        NoCheckpoint { run: String },
        #[cause("run {id} was not isolated, so it has no patches")]
        #[hint("run with --isolate, or with --checkpoint for a diff")]
        NotIsolated { id: String },
        #[cause("run {id} has no task `{task}`")]
        #[hint("{suggestion}See `subagent runs show {id}`.")]
        UnknownTask { id: String, task: String, suggestion: String },
        #[cause("the output of run {id} is incomplete")]
        #[hint("see `subagent runs show {id}`")]
        OutputIncomplete { id: String },
        #[cause("--generate is empty")]
        #[hint("say what the agent is for")]
        EmptyPurpose,
        #[cause("isolation and --checkpoint need the run record, but {problem}")]
        RecordNeeded { problem: String },
        #[cause("{first} and {second} are shards of different batches")]
        #[hint("give every shard the same tasks and the same N")]
        ShardsOfDifferentBatches { first: PathBuf, second: PathBuf },
        #[cause("shard {index}/{count} is repeated, in {first} and {second}")]
        #[hint("pass each shard once")]
        RepeatedShard { first: PathBuf, second: PathBuf, index: usize, count: usize },
        #[cause("shard {missing} is missing")]
        #[hint("pass the result of every shard, empty ones too")]
        MissingShards { missing: Vec<String> },
        #[cause("{path} is not a result of --format json")]
        #[hint("if its run was killed, get it with `subagent resume --format json`")]
        NotAResult { path: PathBuf },
        #[cause("{path} is from a newer subagent")]
        #[hint("upgrade")]
        NewerResult { path: PathBuf },
        #[cause("{path} is not from a run with --shard, so there is nothing to merge it with")]
        NotAShard { path: PathBuf },
        #[cause("{path} does not hold the results of shard {index}/{count}")]
        #[hint("run that shard again")]
        ShardIncomplete { path: PathBuf, index: usize, count: usize },
        #[cause("the profile `{name}` is used by the saved agents {users}")]
        #[hint("delete them or save them with another profile first")]
        ProfileInUse { users: Vec<String>, name: String },
        #[cause("--param {key} looks like a key, and a profile holds none")]
        #[hint("put it in a variable and pass --key-env")]
        KeyInProfile { key: String },
        #[cause("its record cannot be written")]
        RecordUnwritable,
        #[cause(
            "the record of run {id} could not be written to its end, as on a full disk, so a resume would pay again for answers that it lacks"
        )]
        #[hint("start a new run with the tasks that are left")]
        RecordHasGaps { id: String },
        #[cause("the run's tasks or answers hold the value of {name}, which records leave out")]
        #[hint("set {name} again to go on")]
        SecretNotSet { name: String },
        #[cause("the run uses commands or addresses from {root}, which is no longer trusted")]
        #[hint("run `subagent trust` there, or pass --trust")]
        NoLongerTrusted { root: PathBuf },
        #[cause("the run works in {cwd}, which is gone")]
        #[hint("put it back to go on")]
        FolderGone { cwd: PathBuf },
        #[cause("this project has no interrupted or failed run to resume")]
        #[hint("see `subagent runs list`")]
        NothingToResume,
        #[cause("{path} has changed, and the record has no copy of the keys in it")]
        #[hint("start a new run")]
        AgentKeysLost { path: PathBuf },
        #[cause("`{id}` cannot be answered, since no approval of this run is waiting")]
        #[hint("an approval can be answered only once it has been shown; resume without the flag")]
        NothingWaits { id: String },
        #[cause("`{id}` is no approval that waits")]
        #[hint("those that wait are: {waiting}")]
        NotWaiting { id: String, waiting: Vec<String> },
        #[cause("the approval `{id}` is answered twice")]
        #[hint("keep one flag")]
        DecidedTwice { id: String },
        #[cause("step {id} has no agent to talk to")]
        #[hint("name one that has")]
        NotAnAgent { id: String },
        #[cause("the pipeline `{name}` is the project's, which is not trusted")]
        #[hint("the user can run `subagent trust`")]
        PipelineUntrusted { name: String },
        #[cause("`inputs` and `input` are for a `pipeline`")]
        #[hint("name one, or leave them out")]
        InputsWithoutPipeline,
        #[cause("the call has none or several of `task`, `tasks`, `chain` and `pipeline`")]
        #[hint("give exactly one")]
        NotOneTask,
        #[cause("--file - reads stdin, which is a terminal")]
        #[hint("pipe the tasks in")]
        TasksFromTerminal,
        #[cause("not confirmed, so nothing was started")]
        NotConfirmed,
        #[cause("stdin holds the tasks, so it cannot also be <previous>")]
        #[hint("put the tasks in a file")]
        StdinTaken,
        #[cause("the task needs stdin, which is a terminal")]
        #[hint("give the task as an argument, or pipe in the text for <previous>")]
        PreviousFromTerminal,
        #[cause("--only and --skip leave no target")]
        #[hint("drop one of them")]
        NoTargets,
        #[cause("nothing was saved")]
        #[hint("The generated prompt is in `subagent runs show`.")]
        GeneratedPromptUnsaved,
        #[cause("{reason}, so nothing was started")]
        #[hint(
            "If an earlier command feeds it, check that; if this is expected, pass --skip-empty."
        )]
        NothingToDo { reason: String },
        #[cause("this project is not trusted")]
        #[hint("A project's own agents are offered only after `subagent trust`.")]
        AgentsUntrusted,
        #[cause("nothing was {done}")]
        NothingWritten { done: &'static str },
        #[cause("some files may be {done} and others not")]
        PartlyWritten { done: &'static str },
        #[cause("task {task} was left out")]
        #[hint("merge it by hand from `subagent runs diff {run} {task}`")]
        LeftOut { run: String, task: String },
        #[cause("the prompt could not be generated, so nothing was saved")]
        #[hint("try again, or pass --prompt")]
        NotGenerated,
        #[cause("run {run} has several tasks: {ids}")]
        #[hint("name one with --task, or over MCP as {run}/ID")]
        WhichTask { run: String, ids: String },
        #[cause("task {id} of run {run} has not ended")]
        #[hint("wait for it, or reach it now with `subagent runs send {run} {id} MESSAGE`")]
        ReplyToRunning { run: String, id: String },
        #[cause("task {id} of run {run} has no conversation, since its agent never replied")]
        #[hint("run it with `subagent resume {run}`")]
        NoConversation { run: String, id: String },
        #[cause(
            "the edits of task {id} of run {run} were not saved, so a reply has no tree to start from"
        )]
        #[hint("run it again with `subagent resume {run}`")]
        EditsNotSaved { run: String, id: String },
        #[cause("run {id} was killed before it had the tree that it was to start from")]
        #[hint("give the reply again")]
        ReplyNotBegun { id: String },
        #[cause("`{run}` is no recorded call to this server")]
        #[hint(
            "give the `run_id` of an earlier result, or leave `reply_to` out and say all that the agent needs"
        )]
        NotOurCall { run: String },
        #[cause("a reply is one `task` to the same agent")]
        #[hint("leave out `tasks` and `chain`")]
        ReplyWithSeveral,
        #[cause("a detached run is reached through its record")]
        #[hint("drop --no-record or --detach")]
        DetachedWithoutRecord,
        #[cause("the run cannot be detached, since its record takes no socket")]
        #[hint("set SUBAGENT_HOME to a short path on a local disk")]
        CannotDetach,
        #[cause("run {run} is not running")]
        #[hint("see `subagent runs show {run}`, or follow up with `subagent reply --to {run}`")]
        NotLive { run: String },
        #[cause("run {run} cannot be reached")]
        #[hint(
            "it may be suspended, on another machine or about to end; see `subagent runs show {run}`"
        )]
        Unreachable { run: String },
        #[cause("task {id} of run {run} has ended, or is cancelled")]
        #[hint("follow up with `subagent reply --to {run} --task {id}`")]
        TaskIsOver { run: String, id: String },
        #[cause("step {id} has no tasks yet, since its list is not known")]
        #[hint("try again once it has started")]
        NoTaskYet { id: String },
        #[cause("the message names no task, and the run has these left: {ids}")]
        #[hint("write `subagent runs send {run} TASK MESSAGE`")]
        SendToWhich { run: String, ids: String },
        #[cause("there is no message")]
        #[hint("write `subagent runs send RUN TASK MESSAGE`, with - for a message on stdin")]
        NoMessage,
        #[cause("the message is over the limit of 256 KiB")]
        #[hint("put the text in a file, and name that")]
        MessageTooLong,
        #[cause("run {run} was killed before its end")]
        Killed { run: String },
        #[cause("run {run} is a reply, and has no checkpoint of its own")]
        #[hint("name the run that has one, as in `subagent runs restore {parent}`")]
        ReplyWithoutCheckpoint { run: String, parent: String },
        #[cause("run {run} is not running, but the older run {live} is")]
        #[hint("name that, if you mean it")]
        OlderIsLive { run: String, live: String },
        #[cause(
            "run {reply} has gone on from task {id} of run {run}, so a resume may do its work again"
        )]
        #[hint("to resume all the same, write `subagent resume {run}`")]
        TakenOver { run: String, id: String, reply: String },
        #[cause("a reply goes to the agent of its run, which is not `{agent}`")]
        #[hint("leave out `agent`")]
        ReplyToOtherAgent { agent: String },
        #[cause("`{task}` is a task of the latest run, but the run comes first")]
        #[hint("write `latest {task}`")]
        TaskForRun { task: String },
        #[cause("run {id} is an eval, and its patches are tries at the same work")]
        #[hint(
            "choose among `subagent runs diff {id} --stat` with `subagent runs apply {id} TASK`"
        )]
        ApplyOfEval { id: String },
        #[cause("that would compare run {id} with itself")]
        #[hint(
            "a label means the latest run that has it, and the second run is the latest by default"
        )]
        ComparedWithItself { id: String },
        #[cause(
            "the two runs have no task in common: one begins with {before}, and the other with {after}"
        )]
        #[hint(
            "tasks are paired by their id and their variant, so run both with the same --matrix"
        )]
        NothingInCommon { before: String, after: String },
        #[cause("`{name}` is neither a file nor a run")]
        #[hint("check the path, or see `subagent runs list`")]
        NoFileOrRun { name: String },
    }
);
