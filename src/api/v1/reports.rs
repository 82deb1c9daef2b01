//! The queue of visitors' reports.

use crate::access::Allow;
use crate::api::{Answer, ApiReply, Call, Route};
use crate::http::Method;
use crate::service::Lane;
use crate::wire::ReportPage;

const PAGE_DEFAULT_REPORTS: usize = 200;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::new(Method::Get, "/api/v1/reports", Allow::Moderators, Lane::Slow, list)
            .summary("listReports", "What visitors have reported")
            .paged("Reports a page: 200 by default; more than 1,000 gives 1,000")
            .returns::<ReportPage>(200, "A page"),
        Route::new(Method::Delete, "/api/v1/reports/{id}", Allow::Moderators, Lane::Slow, close)
            .summary("closeReport", "Take a report out of the queue; its link stays as it is")
            .parameter::<String>("path", "id", true, "The report's id")
            .returns_nothing(204, "Closed")
            .fails(404, "There is no such report"),
    ]
}

async fn list(call: Call) -> Answer {
    let limit = call.limit(PAGE_DEFAULT_REPORTS)?;
    Ok(ApiReply::json(
        200,
        &call.shortener.abuse_reports(&call.caller, call.query("cursor"), limit).await?,
    ))
}

async fn close(call: Call) -> Answer {
    call.shortener.close_report(&call.caller, &call.segment).await?;
    Ok(ApiReply::empty(204))
}
