//! Gives a program its task, and the user's messages while it works.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use bytes::Buf;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::Notify;

use crate::backend::inbox::Inbox;
use crate::backend::interface::Assignment;
use crate::backend::media::Media;

#[derive(Default)]
pub(crate) enum Steering {
    /// Its stdin is the task, and it takes nothing more.
    #[default]
    None,
    /// The task and each message are a line on stdin, which this makes.
    Stdin(fn(&str, &[Media]) -> String),
    /// Each message is a line of JSON in this file.
    File(PathBuf),
}

impl Steering {
    /// `concluded` says that the program has given its verdict, and waits for its input to end.
    pub(super) async fn write(
        &self,
        mut stdin: pipe::Sender,
        task: [&str; 2],
        Assignment { inbox, feed, mut attachments, .. }: Assignment<'_>,
        concluded: &Notify,
    ) {
        // It counts as delivered only once the program repeats it, so no write here needs to succeed.
        let next = async || {
            let message = inbox.next().await;
            let worded = Inbox::worded(&message);
            feed.read().handed.push_back(message);
            worded
        };
        if let Self::Stdin(line) = self {
            let mut text = task.concat();
            while stdin.write_all((line(&text, attachments) + "\n").as_bytes()).await.is_ok() {
                attachments = &[];
                text = tokio::select! {
                    biased;
                    () = concluded.notified() => break,
                    text = next() => text,
                };
            }
            return;
        }
        let _ = stdin.write_all_buf(&mut task[0].as_bytes().chain(task[1].as_bytes())).await;
        drop(stdin);
        while let Self::File(path) = self {
            let line = format!("{}\n", serde_json::Value::from(next().await));
            let file = File::options().create(true).append(true).open(path);
            let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
        }
    }
}
