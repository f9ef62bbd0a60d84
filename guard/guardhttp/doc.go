// Package guardhttp guards both sides of net/http, with the standard library
// only.
//
// [Transport] makes a client's requests through a guard. [Admission] bounds the
// requests that a server works on. A request's budget travels from one to the
// other in [BudgetHeader], and refusals are written as a [Problem].
package guardhttp
