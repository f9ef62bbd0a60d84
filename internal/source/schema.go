package source

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weirproject/weir/internal/setting"
)

// The two versions of reflection have the same messages.
const (
	reflectionV1    = reflectionpb.ServerReflection_ServerReflectionInfo_FullMethodName
	reflectionAlpha = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
)

// Method describes a unary gRPC method.
type Method struct {
	protoreflect.MethodDescriptor
	Types *dynamicpb.Types // for the Any values in its messages
}

// Schema is a set of protobuf files.
type Schema struct{ files *protoregistry.Files }

// ReadSchema reads what `protoc --include_imports --descriptor_set_out` writes.
func ReadSchema(path setting.Path) (Schema, error) {
	data, err := os.ReadFile(string(path))
	if err != nil {
		return Schema{}, err
	}
	var set descriptorpb.FileDescriptorSet
	if proto.Unmarshal(data, &set) != nil {
		return Schema{}, fmt.Errorf("%s is not a descriptor set; make one with protoc --include_imports --descriptor_set_out", path)
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return Schema{}, fmt.Errorf("%s: %w (was it made with --include_imports?)", path, err)
	}
	return Schema{files}, nil
}

// Method finds a method by a name such as recs.v1.Recs/ForUser.
func (s Schema) Method(name string) (*Method, error) {
	found, _ := s.files.FindDescriptorByName(protoreflect.FullName(strings.Replace(name, "/", ".", 1)))
	method, ok := found.(protoreflect.MethodDescriptor)
	switch {
	case !ok:
		return nil, fmt.Errorf("there is no method %s", name)
	case method.IsStreamingClient() || method.IsStreamingServer():
		return nil, fmt.Errorf("%s streams; only unary methods can be called", name)
	}
	return &Method{method, dynamicpb.NewTypes(s.files)}, nil
}

// reflectSchema asks a server for the files that describe one service.
func reflectSchema(ctx context.Context, conn *grpc.ClientConn, service string) (Schema, error) {
	set, err := reflectFiles(ctx, conn, reflectionV1, service)
	if status.Code(err) == codes.Unimplemented {
		set, err = reflectFiles(ctx, conn, reflectionAlpha, service)
	}
	if err != nil {
		return Schema{}, fmt.Errorf("reflection (descriptor_set can stand in for it): %w", err)
	}
	// Servers often leave out imports that only hold options.
	files, err := protodesc.FileOptions{AllowUnresolvable: true}.NewFiles(set)
	return Schema{files}, err
}

func reflectFiles(ctx context.Context, conn *grpc.ClientConn, method, service string) (*descriptorpb.FileDescriptorSet, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err != nil {
		return nil, err
	}
	set := new(descriptorpb.FileDescriptorSet)
	err = askForFiles(stream, set, &reflectionpb.ServerReflectionRequest{
		MessageRequest: &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service},
	})
	// Some servers send a file's imports only when asked. The set grows as this reads it.
	for i := 0; i < len(set.File) && err == nil; i++ {
		for _, name := range set.File[i].Dependency {
			if err == nil && !hasFile(set, name) {
				err = askForFiles(stream, set, &reflectionpb.ServerReflectionRequest{
					MessageRequest: &reflectionpb.ServerReflectionRequest_FileByFilename{FileByFilename: name},
				})
			}
		}
	}
	return set, err
}

func askForFiles(stream grpc.ClientStream, set *descriptorpb.FileDescriptorSet, request *reflectionpb.ServerReflectionRequest) error {
	_ = stream.SendMsg(request) // a failed send shows, with its status, in the receive
	var answer reflectionpb.ServerReflectionResponse
	if err := stream.RecvMsg(&answer); err != nil {
		return err
	}
	for _, data := range answer.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		if err := proto.Unmarshal(data, file); err != nil {
			return err
		}
		if !hasFile(set, file.GetName()) {
			set.File = append(set.File, file)
		}
	}
	return nil
}

func hasFile(set *descriptorpb.FileDescriptorSet, name string) bool {
	return slices.ContainsFunc(set.File, func(file *descriptorpb.FileDescriptorProto) bool { return file.GetName() == name })
}
