//! How a node and a task are found in a graph.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An index into the graph's nodes.
pub(crate) type NodeId = usize;

/// One task of a run. Both numbers count from 0.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub(crate) struct Key {
    pub(crate) node: NodeId,
    /// Its place in the node's group or list.
    pub(crate) element: usize,
}
