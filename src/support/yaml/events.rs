//! The events of libyaml, which `serde_yaml` runs on but does not show.
//!
//! Its serde interface gives no place and no spelling, and scans a whole file before it checks a
//! limit. The parsers that are written in safe Rust refuse ordinary files, such as `[cat, -]`.

#![expect(unsafe_code, reason = "libyaml has only a C interface")]

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ops::Range;

use libyaml_rs as sys;

use super::error::{SyntaxError, error};

pub(super) struct Event<'a> {
    pub(super) line: usize,
    /// In bytes.
    pub(super) span: Range<usize>,
    pub(super) anchor: Option<String>,
    pub(super) tag: Option<String>,
    pub(super) kind: Kind<'a>,
}

pub(super) enum Kind<'a> {
    /// `after` is the rest of the file.
    Plain {
        text: String,
        after: &'a str,
    },
    Quoted(String),
    Alias(String),
    ListStart,
    MapStart,
    /// Of a list, a map or the file.
    End,
}

pub(super) struct Events<'a> {
    /// It points to itself, so it is never moved. A `Box` would claim to be its only pointer.
    parser: *mut sys::yaml_parser_t,
    text: &'a str,
}

impl<'a> Events<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let parser = Box::into_raw(Box::<sys::yaml_parser_t>::new_uninit()).cast();
        // SAFETY: the first call fills in the parser and cannot fail, and `text` outlives it.
        unsafe {
            let _ = sys::yaml_parser_initialize(parser);
            sys::yaml_parser_set_encoding(parser, sys::YAML_UTF8_ENCODING);
            sys::yaml_parser_set_input_string(parser, text.as_ptr(), text.len() as u64);
        }
        Self { parser, text }
    }

    /// The next event, passing over the bounds of documents.
    pub(super) fn next(&mut self) -> Result<Event<'a>, SyntaxError> {
        loop {
            let mut raw = MaybeUninit::uninit();
            // SAFETY: a parse that succeeds fills in the event, which is copied before it is freed.
            let event = unsafe {
                if sys::yaml_parser_parse(self.parser, raw.as_mut_ptr()).fail {
                    return Err(self.error());
                }
                let event = self.copy(raw.assume_init_ref());
                sys::yaml_event_delete(raw.as_mut_ptr());
                event
            };
            if let Some(event) = event {
                return Ok(event);
            }
        }
    }

    /// SAFETY: `raw` must come from this parser, so that its type tells which of its data is set.
    unsafe fn copy(&self, raw: &sys::yaml_event_t) -> Option<Event<'a>> {
        let event = |anchor: *mut u8, tag: *mut u8, kind| {
            // SAFETY: both are null or end in a NUL.
            let (anchor, tag) = unsafe { (string(anchor.cast()), string(tag.cast())) };
            let span = raw.start_mark.index as usize..raw.end_mark.index as usize;
            Some(Event { line: raw.start_mark.line as usize + 1, span, anchor, tag, kind })
        };
        let none = std::ptr::null_mut();
        // SAFETY: each arm reads the data of its own type, and a scalar has `length` bytes.
        unsafe {
            match raw.type_ {
                sys::YAML_SCALAR_EVENT => {
                    let scalar = raw.data.scalar;
                    let bytes = std::slice::from_raw_parts(scalar.value, scalar.length as usize);
                    let text = String::from_utf8_lossy(bytes).into_owned();
                    let kind = if scalar.style == sys::YAML_PLAIN_SCALAR_STYLE {
                        let after = self.text.get(raw.end_mark.index as usize..);
                        Kind::Plain { text, after: after.unwrap_or_default() }
                    } else {
                        Kind::Quoted(text)
                    };
                    event(scalar.anchor, scalar.tag, kind)
                }
                sys::YAML_SEQUENCE_START_EVENT => {
                    let list = raw.data.sequence_start;
                    event(list.anchor, list.tag, Kind::ListStart)
                }
                sys::YAML_MAPPING_START_EVENT => {
                    let map = raw.data.mapping_start;
                    event(map.anchor, map.tag, Kind::MapStart)
                }
                sys::YAML_ALIAS_EVENT => {
                    event(none, none, Kind::Alias(string(raw.data.alias.anchor.cast())?))
                }
                sys::YAML_STREAM_START_EVENT
                | sys::YAML_DOCUMENT_START_EVENT
                | sys::YAML_DOCUMENT_END_EVENT => None,
                _ => event(none, none, Kind::End),
            }
        }
    }

    fn error(&self) -> SyntaxError {
        // SAFETY: the parser is filled in, and its messages are null or constants.
        let (parser, problem, context) = unsafe {
            let parser = &*self.parser;
            (parser, string(parser.problem.cast()), string(parser.context.cast()))
        };
        let problem = problem.unwrap_or_default();
        if parser.error == sys::YAML_READER_ERROR {
            let before = self.text.bytes().take(parser.problem_offset as usize);
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            return error(line, format!("{problem}; delete them"));
        }
        let context = context
            .map(|context| format!(", {context} from line {}", parser.context_mark.line + 1));
        error(
            parser.problem_mark.line as usize + 1,
            format!(
                "{problem} at column {}{}; check the indentation, and put text with `: ` or ` #` in quotes",
                parser.problem_mark.column + 1,
                context.unwrap_or_default()
            ),
        )
    }
}

impl Drop for Events<'_> {
    fn drop(&mut self) {
        // SAFETY: `new` made the parser from a box, and nothing uses it after this.
        unsafe {
            sys::yaml_parser_delete(self.parser);
            drop(Box::from_raw(self.parser.cast::<MaybeUninit<sys::yaml_parser_t>>()));
        }
    }
}

/// SAFETY: `pointer` must be null, or point to bytes that end in a NUL.
unsafe fn string(pointer: *const c_char) -> Option<String> {
    // SAFETY: as the caller promised.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned())
}
