package sqsapi

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
)

var accountID = regexp.MustCompile(`^[0-9]{12}$`)

// oneOrMany is a list that a policy writes as its only member if it has just one.
type oneOrMany[T any] []T

func (l oneOrMany[T]) MarshalJSON() ([]byte, error) {
	if len(l) == 1 {
		return json.Marshal(l[0])
	}
	return json.Marshal([]T(l))
}

func (l *oneOrMany[T]) UnmarshalJSON(text []byte) error {
	if text[0] == '[' {
		return json.Unmarshal(text, (*[]T)(l))
	}
	*l = make([]T, 1)
	return json.Unmarshal(text, &(*l)[0])
}

type policyStatement struct {
	Sid, Effect string
	Principal   struct{ AWS oneOrMany[string] }
	Action      oneOrMany[string]
	Resource    string
}

func (h *Handler) addPermission(ctx context.Context, req *request) (result, error) {
	const maxActions = 7
	switch {
	case len(req.AWSAccountIDs) == 0:
		return nil, missing("AWSAccountIds")
	case len(req.Actions) == 0:
		return nil, missing("Actions")
	case len(req.Actions) > maxActions:
		return nil, overLimit.with("%d Actions were found, maximum allowed is %d.", len(req.Actions), maxActions)
	}
	added := policyStatement{Sid: req.Label, Effect: "Allow"}
	for _, account := range req.AWSAccountIDs {
		if !accountID.MatchString(account) {
			return nil, invalid("AWSAccountIds", account, "An account ID has 12 digits")
		}
		added.Principal.AWS = append(added.Principal.AWS, "arn:aws:iam::"+account+":root")
	}
	for _, name := range req.Actions {
		if actions[name] == nil && name != "*" {
			return nil, invalid("ActionName", name, "Please refer to the appropriate WSDL for a list of valid actions")
		}
		added.Action = append(added.Action, "SQS:"+name)
	}
	return nil, h.editPolicy(ctx, req, func(q *sqsQueue, statements []json.RawMessage, labelled int) ([]json.RawMessage, error) {
		if labelled >= 0 {
			return nil, invalid("Label", req.Label, "Already exists")
		}
		added.Resource = h.arnOf(q.name)
		text, err := json.Marshal(added)
		return append(statements, text), err
	})
}

func (h *Handler) removePermission(ctx context.Context, req *request) (result, error) {
	return nil, h.editPolicy(ctx, req, func(_ *sqsQueue, statements []json.RawMessage, labelled int) ([]json.RawMessage, error) {
		if labelled < 0 {
			return nil, invalid("Label", req.Label, "can't find label")
		}
		return slices.Delete(statements, labelled, labelled+1), nil
	})
}

// editPolicy changes the statements of a queue's Policy, and keeps the rest of it. change also gets
// the index of the statement with the request's label, or -1. A policy with no statement is removed.
func (h *Handler) editPolicy(ctx context.Context, req *request, change func(*sqsQueue, []json.RawMessage, int) ([]json.RawMessage, error)) error {
	q, err := h.currentQueue(ctx, req)
	switch {
	case err != nil:
		return err
	case req.Label == "":
		return missing("Label")
	case !isShortID(req.Label):
		return invalid("Label", req.Label, "A label has up to 80 alphanumeric characters, hyphens and underscores")
	}
	return q.EditMetadata(ctx, func(metadata map[string]string) error {
		policy, statements, err := parsePolicy(metadata[attributePrefix+"Policy"], h.arnOf(q.name))
		if err != nil {
			return invalidAttributeValue.with("The queue's Policy cannot be read: set it again.")
		}
		statements, err = change(q, statements, slices.IndexFunc(statements, func(text json.RawMessage) bool {
			var s struct{ Sid string }
			return json.Unmarshal(text, &s) == nil && s.Sid == req.Label
		}))
		if err != nil {
			return err
		}
		var text []byte
		if len(statements) > 0 {
			// What was decoded from JSON encodes without error.
			policy["Statement"], _ = json.Marshal(statements)
			text, _ = json.Marshal(policy)
			if _, fits := isPolicy(string(text)); !fits {
				return overLimit.with("The policy would be too long.")
			}
		}
		return applyAttributes(metadata, map[string]string{"Policy": string(text)})
	})
}

// parsePolicy returns a policy and its statements. For an empty text it returns a new policy.
func parsePolicy(text, queueARN string) (policy map[string]json.RawMessage, _ []json.RawMessage, err error) {
	if _, valid := isPolicy(text); !valid {
		id, err := json.Marshal(queueARN + "/SQSDefaultPolicy")
		return map[string]json.RawMessage{"Version": json.RawMessage(`"2008-10-17"`), "Id": id}, nil, err
	}
	var statements oneOrMany[json.RawMessage]
	if err = json.Unmarshal([]byte(text), &policy); err == nil && policy["Statement"] != nil {
		err = json.Unmarshal(policy["Statement"], &statements)
	}
	return policy, statements, err
}
