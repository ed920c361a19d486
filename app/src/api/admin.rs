//! The audit log, accounts and the system's health.

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use restante_engine::{
    Listing, Paging, Secret,
    accounts::{self, Account, AccountKind, tokens, users},
    actor::Role,
    audit::{self, AuditQuery, AuditRecord},
    scheduler::{self, Engines, Health},
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Input, Reply};
use crate::web::{failure::Problem, guard::Caller};

pub fn routes() -> OpenApiRouter<Engines> {
    OpenApiRouter::new()
        .routes(routes!(list_audit))
        .routes(routes!(list_users, add_user))
        .routes(routes!(disable_user))
        .routes(routes!(list_tokens, create_token))
        .routes(routes!(revoke_token))
        .routes(routes!(get_health))
}

/// Who did what, when, to what, and why
#[utoipa::path(get, path = "/audit", params(AuditQuery, Paging), responses((status = 200, body = Listing<AuditRecord>)))]
async fn list_audit(
    Caller { engine, actor }: Caller,
    Query(query): Query<AuditQuery>,
    Query(paging): Query<Paging>,
) -> Reply<Listing<AuditRecord>> {
    Ok(Json(audit::list(&engine.db, &actor, &query, paging).await?))
}

/// List the users
#[utoipa::path(get, path = "/users", responses((status = 200, body = Listing<Account>)))]
async fn list_users(Caller { engine, actor }: Caller) -> Reply<Listing<Account>> {
    Ok(Json(accounts::list(&engine.db, &actor, AccountKind::User).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewUser {
    name: String,
    roles: Vec<Role>,
    #[schema(value_type = String)]
    password: Secret,
}

/// Add a user
#[utoipa::path(post, path = "/users", request_body = NewUser, responses((status = 201, body = Account)))]
async fn add_user(
    Caller { engine, actor }: Caller,
    Input(new): Input<NewUser>,
) -> Result<(StatusCode, Json<Account>), Problem> {
    Ok((StatusCode::CREATED, Json(users::add(&engine.db, &actor, &new.name, &new.roles, &new.password).await?)))
}

/// Disable a user
#[utoipa::path(delete, path = "/users/{name}", responses((status = 204)))]
async fn disable_user(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    accounts::disable(&engine.db, &actor, AccountKind::User, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// List the tokens
#[utoipa::path(get, path = "/tokens", responses((status = 200, body = Listing<Account>)))]
async fn list_tokens(Caller { engine, actor }: Caller) -> Reply<Listing<Account>> {
    Ok(Json(accounts::list(&engine.db, &actor, AccountKind::Token).await?.into()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    name: String,
    roles: Vec<Role>,
    #[serde(default)]
    sources: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Token {
    token: String,
}

/// Create a token; it is not shown again
#[utoipa::path(post, path = "/tokens", request_body = NewToken, responses((status = 201, body = Token)))]
async fn create_token(
    Caller { engine, actor }: Caller,
    Input(new): Input<NewToken>,
) -> Result<(StatusCode, Json<Token>), Problem> {
    let token = tokens::create(&engine.db, &actor, &new.name, &new.roles, &new.sources).await?;
    Ok((StatusCode::CREATED, Json(Token { token: token.expose().into() })))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{name}", responses((status = 204)))]
async fn revoke_token(Caller { engine, actor }: Caller, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    accounts::disable(&engine.db, &actor, AccountKind::Token, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The scheduler's duties and the database
#[utoipa::path(get, path = "/health", responses((status = 200, body = Health)))]
async fn get_health(Caller { engine, actor }: Caller) -> Reply<Health> {
    Ok(Json(scheduler::health(&engine.db, &actor).await?))
}
