//! What can be wrong with a file of tasks.

use crate::support::fault::faults;

faults!(
    pub(crate) enum InputFault {
        #[cause("--template has no placeholder, so every task would be the same")]
        #[hint("use {{item}} or a column's name in braces")]
        TemplateIsConstant,
        #[cause("there is no pipeline `{name}`")]
        #[hint("{suggestion}The pipelines are: {names}. To run a file, pass --file.")]
        UnknownPipeline { name: String, suggestion: String, names: Vec<String> },
        #[cause("this file has no `steps`")]
        #[hint(
            "{suggestion}Start each step with `- `, as in `- agent: scout`, at the top or under `steps:`."
        )]
        NoSteps { suggestion: String },
        #[cause("expected a list")]
        #[hint("start each step with `- `, as in `- agent: scout`")]
        NotSteps,
        #[cause("`{name}` cannot be the name of an input")]
        #[hint("use letters, digits, `-` and `_`")]
        InputName { name: String },
        #[cause("{file} is not a text file")]
        #[hint("save it as CSV, JSON, YAML or plain lines")]
        NotText { file: String },
        #[cause("{file}:{line}: this is not valid JSON: {error}")]
        NotJson { file: String, line: usize, error: String },
        #[cause("{file}:{line}: expected a list")]
        #[hint("start each entry with `- `, as in `- agent: scout`")]
        NotAList { file: String, line: usize },
        #[cause("{file}:{line}: a quoted cell is not closed at its end")]
        #[hint("put the whole cell in quotes, and double each quote inside it")]
        OpenQuote { line: usize, file: String },
        #[cause("{file}:{line}: this row has {cells} cells, but the header has {columns}")]
        #[hint("quote any cell that holds `{separator}`")]
        RaggedRow { cells: usize, columns: usize, line: usize, separator: char, file: String },
        #[cause("{file} has no `task` column, only: {listed}")]
        #[hint("Add one, or use the rows as data with --template.")]
        NoTaskColumn { file: String, listed: String },
        #[cause("{file} is read as a table, and has no column `item`")]
        #[hint("name one of its columns, or pass --file-format lines")]
        NoItemColumn { file: String },
        #[cause("the template's {{{column}}} matches no column of {file}, which has: {listed}")]
        #[hint("{suggestion}For the text itself, write {{{{{column}}}}}.")]
        UnknownColumn { suggestion: String, column: String, file: String, listed: String },
        #[cause("{file} has several columns called `{column}`")]
        #[hint("rename all but one")]
        RepeatedColumn { file: String, column: String },
        #[cause("expected an object with the keys `agent` and `task`")]
        NotATask,
        #[cause("`{columns}` is empty")]
        #[hint("fill it in or delete the row")]
        EmptyRow { columns: String },
        #[cause("the template's {{{name}}} matches no column")]
        #[hint("a plain line has only {{item}}")]
        PlainLine { name: String },
        #[cause("the template's {{{name}}} matches no column of: {columns}")]
        #[hint("{suggestion}For the text itself, write {{{{{name}}}}}.")]
        UnknownField { name: String, columns: Vec<String>, suggestion: String },
    }
);
