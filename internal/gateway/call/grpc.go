package call

import (
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weirproject/weir/guard"
	"github.com/weirproject/weir/guard/guardhttp"
	"github.com/weirproject/weir/internal/gateway/rawjson"
	"github.com/weirproject/weir/internal/gateway/ref"
	"github.com/weirproject/weir/internal/gateway/transcode"
	"github.com/weirproject/weir/internal/source"
)

var methodPattern = regexp.MustCompile(`^\w+(\.\w+)*/\w+$`)

// statusOfCode is for the codes with which a server says no.
var statusOfCode = map[codes.Code]int{
	codes.InvalidArgument: http.StatusBadRequest, codes.OutOfRange: http.StatusBadRequest,
	codes.Unauthenticated: http.StatusUnauthorized, codes.PermissionDenied: http.StatusForbidden, codes.NotFound: http.StatusNotFound,
	codes.AlreadyExists: http.StatusConflict, codes.Aborted: http.StatusConflict, codes.FailedPrecondition: http.StatusConflict,
}

type grpcCall struct {
	method  string // as in recs.v1.Recs/ForUser
	path    string
	headers Headers
	request *ref.JSON // nil for an empty message
	writes  bool

	plan atomic.Pointer[replyPlan]
}

// replyPlan is made once for each schema that the source learns.
type replyPlan struct {
	method *source.Method
	*transcode.Message
}

// jsonReply is a reply that [codec] writes as JSON.
type jsonReply struct {
	plan *replyPlan
	json []byte
}

type codec struct{}

var useCodec = grpc.ForceCodec(codec{})

func (codec) Name() string { return "proto" }

func (codec) Marshal(request any) ([]byte, error) { return proto.Marshal(request.(proto.Message)) }

func (codec) Unmarshal(wire []byte, into any) (err error) {
	reply := into.(*jsonReply)
	reply.json, err = reply.plan.Append(reply.json[:0], wire)
	return err
}

func compileGRPC(c *Config, verb string, site Site) Call {
	if !methodPattern.MatchString(c.Call) {
		site.Report.At(verb).Errorf("must be a service and a method, such as recs.v1.Recs/ForUser")
	} else if schema, err := source.ReadSchema(site.Source.DescriptorSet); err == nil {
		_, err = schema.Method(c.Call)
		site.check(err, verb)
	}
	return &grpcCall{
		method: c.Call, path: "/" + c.Call,
		headers: CompileHeaders(c.Headers, c.ForwardHeaders, site),
		request: site.json(&c.Request, "request"),
		writes:  c.writes(!site.SafeRoute),
	}
}

func (c *grpcCall) Writes() bool { return c.writes }

func (c *grpcCall) Resolve(s *ref.Scope) (request Request, err error) {
	if request.Header, err = c.headers.Resolve(s); err == nil && c.request != nil {
		request.Body, err = c.request.Append(make([]byte, 0, 128), s)
	}
	for name, values := range request.Header {
		for _, value := range values {
			if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
				return request, guardhttp.NewProblem(guard.Invalid, "the value for "+name+" must be printable ASCII")
			}
		}
	}
	return request, err
}

func (c *grpcCall) Do(ctx context.Context, to *source.Source, request Request, dst []byte) ([]byte, error) {
	method, err := to.GRPC.Method(ctx, c.method)
	if err != nil {
		return nil, err
	}
	in, out := dynamicpb.NewMessage(method.Input()), &jsonReply{c.plan.Load(), dst}
	if out.plan == nil || out.plan.method != method {
		out.plan = &replyPlan{method, transcode.NewMessage(method.Output(), method.Types, int(to.Config.MaxBody))}
		c.plan.Store(out.plan)
	}
	if request.Body != nil {
		read := protojson.UnmarshalOptions{Resolver: method.Types}
		if read.Unmarshal(request.Body, in) != nil {
			if err := read.Unmarshal(appendCoerced(nil, request.Body, method.Input()), in); err != nil {
				return nil, errors.Join(guardhttp.NewProblem(guard.Invalid, "a value does not fit the request's message"), err)
			}
		}
	}
	if err := to.GRPC.Invoke(to.GRPC.WithMetadata(ctx, request.Header), c.path, in, out, useCodec); err != nil {
		return nil, refusalOfStatus(err)
	}
	if limit := to.Config.MaxBody; len(out.json) > int(limit) {
		return nil, source.TooLarge(limit)
	}
	return out.json, nil
}

func refusalOfStatus(err error) error {
	answer, ok := errors.AsType[interface {
		error
		GRPCStatus() *status.Status
	}](err)
	if !ok || guard.OutcomeOf(err) != guard.Declined {
		return err
	}
	s := answer.GRPCStatus()
	if statusOfCode[s.Code()] == 0 {
		return err
	}
	body := rawjson.AppendString([]byte(`{"code":`), s.Code().String())
	body = append(rawjson.AppendString(append(body, `,"message":`...), s.Message()), '}')
	return &Refusal{Status: statusOfCode[s.Code()], Header: http.Header{"Content-Type": jsonType}, Body: body, Err: err}
}
