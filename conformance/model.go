package conformance

var modelRules, historyRules []rule
