//! The JSON API. Each route turns its input into one engine call.

mod accounts;
mod admin;
mod entries;
mod exports;
mod operations;
mod sources;

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{FromRequest, MatchedPath, Request, State},
    http::{StatusCode, header},
    middleware::{Next, from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    routing::{any, get},
};
use restante_engine::Error;
use serde::de::DeserializeOwned;
use utoipa::{
    OpenApi,
    openapi::{
        Paths,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::router::OpenApiRouter;

use crate::web::{
    failure::{Problem, ProblemDetails},
    routes::Routes,
    site,
};

type Reply<T> = Result<Json<T>, Problem>;
type Created<T> = Result<(StatusCode, Json<T>), Problem>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Restante", description = "Dead letters and export packages. Errors are `ProblemDetails` (RFC 9457)."),
    components(schemas(ProblemDetails)),
    security(("token" = []))
)]
struct Document;

pub fn routes() -> Routes {
    let parts = [
        entries::routes(),
        operations::routes(),
        sources::routes(),
        exports::routes(),
        accounts::routes(),
        admin::routes(),
    ];
    let (routes, mut document) = parts
        .into_iter()
        .fold(OpenApiRouter::with_openapi(Document::openapi()), OpenApiRouter::merge)
        .split_for_parts();
    document.servers = Some(vec![utoipa::openapi::Server::new(site::url("/api/v1"))]);
    let token = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", token);
    let parameters = Arc::new(query_parameters(&document.paths));
    let listed = parameters.keys().cloned().chain(["GET /api/v1/openapi.json".into()]).collect();
    let routes = routes.route_layer(from_fn_with_state(parameters, refuse_unknown_parameters));
    let routes = routes.route("/openapi.json", get(Json(document))).route("/{*unknown}", any(StatusCode::NOT_FOUND));
    Routes::listed(Router::new().nest("/api/v1", routes).layer(map_response(as_problem)), listed)
}

/// The names that each route takes in its query, by method and path.
type Parameters = BTreeMap<String, Vec<String>>;

fn query_parameters(paths: &Paths) -> Parameters {
    let mut parameters = Parameters::new();
    for (path, item) in &paths.paths {
        for (method, operation) in serde_json::json!(item).as_object().into_iter().flatten() {
            let in_query =
                operation["parameters"].as_array().into_iter().flatten().filter(|each| each["in"] == "query");
            let names = in_query.filter_map(|parameter| parameter["name"].as_str().map(String::from));
            parameters.insert(format!("{} /api/v1{path}", method.to_uppercase()), names.collect());
        }
    }
    parameters
}

/// A misspelt parameter would otherwise widen a list in silence.
async fn refuse_unknown_parameters(
    State(parameters): State<Arc<Parameters>>,
    route: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    if let Some(query) = request.uri().query()
        && let Some(known) = parameters.get(&format!("{} {}", request.method(), &route.as_str()[site::base().len()..]))
        && let Some((unknown, _)) =
            url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !known.iter().any(|known| known == name))
    {
        let message = format!("there is no parameter `{unknown}`; this route takes [{}]", known.join(", "));
        return Problem(Error::Invalid(message)).into_response();
    }
    next.run(request).await
}

/// Gives the refusals of axum's own router and extractors the form of every other error.
async fn as_problem(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error()
        || response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/problem+json")
    {
        return response;
    }
    let text = axum::body::to_bytes(response.into_body(), 64 << 10).await.unwrap_or_default();
    let detail = if text.is_empty() {
        "there is no such route or method; see /api/v1/openapi.json".into()
    } else {
        String::from_utf8_lossy(&text).replace("Failed to deserialize query string", "in the query")
    };
    ProblemDetails::new(status, detail).into_response()
}

/// A JSON body, whatever its `Content-Type` says. No body counts as `{}`.
struct Input<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Input<T> {
    type Rejection = Response;

    async fn from_request(request: Request, state: &S) -> Result<Self, Response> {
        let body = Bytes::from_request(request, state).await.map_err(IntoResponse::into_response)?;
        let json = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&body).trim_ascii();
        let parsed = Json::from_bytes(if json.is_empty() { b"{}" } else { json });
        parsed.map(|Json(value)| Self(value)).map_err(|error| {
            Problem(Error::Invalid(
                std::error::Error::source(&error).map_or_else(|| error.body_text(), ToString::to_string),
            ))
            .into_response()
        })
    }
}

#[derive(Default, serde::Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Reason {
    reason: Option<String>,
}

#[derive(serde::Serialize, utoipa::ToSchema)]
struct Link {
    url: String,
    #[schema(value_type = String, format = DateTime)]
    expires_at: restante_engine::Time,
}
