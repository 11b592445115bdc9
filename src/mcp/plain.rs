//! Serves tools on stdio that answer at once.

use std::io;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Map, Value};

use super::bounded::{Bounded, Overflow, transport};
use super::server::Offer;

type Arguments = Map<String, Value>;

struct Server<Call> {
    tools: Vec<Tool>,
    call: Call,
}

/// Until stdin ends. `call` gives the text of a success or of a failure.
pub(crate) fn serve_tools(
    offers: impl Iterator<Item = (&'static str, Offer)>,
    call: impl Fn(&str, Arguments) -> Result<String, String> + Send + Sync + 'static,
) -> io::Result<()> {
    let tools = offers.map(|(name, it)| Tool::new(name, it.description, it.parameters)).collect();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let input = Bounded::new(tokio::io::stdin(), &Overflow::default());
        let service = Server { tools, call }.serve(transport(input, tokio::io::stdout())).await;
        service.map_err(io::Error::other)?.waiting().await.map(drop).map_err(io::Error::other)
    })
}

impl<Call> ServerHandler for Server<Call>
where
    Call: Fn(&str, Arguments) -> Result<String, String> + Send + Sync + 'static,
{
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let content = |text| vec![ContentBlock::text(text)];
        let result = match (self.call)(&request.name, request.arguments.unwrap_or_default()) {
            Ok(text) => CallToolResult::success(content(text)),
            Err(text) => CallToolResult::error(content(text)),
        };
        Ok(result.into())
    }
}
