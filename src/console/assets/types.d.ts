// The API's shapes, for the type checker. This file is not served.

export type Role = "admin" | "editor" | "writer" | "reader" | "auditor" | "metrics" | "anonymous";

export interface Me {
  role: Role;
  owner: string;
  key_id: number | null;
  /** Where this caller may make links. */
  domains: string[];
  default_domain: string;
  name: string | null;
  /** Its ID, if the caller has signed on. */
  session: string | null;
  history_seconds: number;
  /** The Unicode form of the hosts that are in punycode. */
  unicode_hosts: Record<string, string>;
}

export interface Link {
  code: string;
  domain: string;
  short_url: string;
  /** Null if it answers 410. */
  url: string | null;
  rules: Rule[];
  title: string | null;
  tags: string[];
  owner: string;
  clicks: number;
  created_at: string;
  updated_at: string;
  starts_at: string | null;
  expires_at: string | null;
  max_clicks: number | null;
  has_password: boolean;
  active: boolean;
  blocked: boolean;
  ban_target: boolean;
  on_blocklist: boolean;
  redirect_status: number;
  forward_query: boolean;
  forward_path: boolean;
  ignore_case: boolean;
  exact_path: boolean;
  query_merge: string;
  sync: string | null;
  trashed_at: string | null;
}

export interface Conditions {
  device?: string[];
  browser?: string[];
  country?: string[];
  language?: string[];
  network?: string[];
  query?: Record<string, string | true>;
  after?: string;
  before?: string;
}

export interface Rule {
  if?: Conditions;
  url?: string;
  split?: { url: string; weight: number }[];
}

export interface Pattern {
  path?: string;
  regex?: string;
  query?: Record<string, string>;
  if?: Conditions;
  url?: string;
  redirect_status: number;
  forward_query: boolean;
  query_merge?: string;
  sync?: string;
  hits?: number;
}

export interface DomainFile {
  path: string;
  content_type: string;
  bytes: number;
}

export interface Explanation {
  by: "link" | "rule" | "pattern" | "file" | "root_url" | "not_found_url" | "server" | "nothing" | "hidden";
  status: number | null;
  location: string | null;
  index: number | null;
  link: Link | null;
  pattern: Pattern | null;
}

export interface Page {
  links: Link[];
  next_cursor: string | null;
}

export interface Point {
  at: string;
  humans: number;
  bots: number;
}

export interface Share {
  name: string;
  clicks: number;
}

export interface Stats {
  from: string;
  to: string;
  lists_from: string;
  lists_to: string;
  clicks: number;
  humans: number;
  bots: number;
  series: Point[];
  referrers: Share[];
  countries: Share[];
  browsers: Share[];
  systems: Share[];
  devices: Share[];
  top_links?: { code: string; domain: string; short_url: string; clicks: number }[];
  top_links_exact?: boolean;
  targets?: Share[];
}

export interface TagPage {
  tags: { name: string; links: number; clicks: number }[];
  next_cursor: string | null;
}

export interface MissList {
  misses: { domain: string; path: string; count: number; last_at: string }[];
  from: string;
  to: string;
}

export interface Key {
  id: number;
  owner: string;
  role: Role;
  rate: number | null;
  domains: string[] | null;
  created_at: string;
  name: string | null;
  expires_at: string | null;
}

export interface Session {
  id: string;
  name: string;
  owner: string;
  role: Role;
  created_at: string;
  expires_at: string;
}

export interface Version {
  version: number;
  at: string;
  by: string | null;
  fields: string[];
  link: Link;
}

export interface Change {
  at: string;
  by: string | null;
  action: string;
  kind: string;
  domain: string | null;
  code: string | null;
  id: number | null;
  path: string | null;
  fields: string[];
  cursor: string;
}

export interface Report {
  id: string;
  at: string;
  reason: string;
  url: string;
  edited_since: boolean;
  link: Link;
}

/** What `POST bulk` takes besides its filter. */
export interface LinkChange {
  set?: Values;
  add_tags?: string[];
  remove_tags?: string[];
  trash?: boolean;
  restore?: boolean;
  delete?: boolean;
}

export interface BulkResult {
  matched: number;
  changed: number;
  would_change?: number;
  refused: number;
  refusals: { domain: string; code: string; detail: string }[];
}

export interface ImportResult {
  imported: boolean;
  created: number;
  updated: number;
  unchanged: number;
  bad: number;
  warnings: string[];
  problems: string[];
  error: string | null;
}

export interface Domain {
  host: string;
  default: boolean;
  root_url: string | null;
  not_found_url: string | null;
  other_hosts: string[];
  cache_seconds: number | null;
}

export type Child = Node | string | false | null | undefined;
export type Attributes = Record<string, string | number | boolean | null | undefined | EventListener>;
export type Query = Record<string, string | null | undefined>;
/** As a query, where a list stands for a repeated parameter. */
export type Filter = Record<string, string | string[] | boolean | number | null | undefined>;
export type Versioned = { value: Link; etag: string | null };
/** A form's values, under the API's names for them. */
export type Values = Record<string, unknown>;
export type View = (me: Me, parameters: URLSearchParams) => Node;
