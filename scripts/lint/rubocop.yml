AllCops:
  NewCops: disable
  SuggestExtensions: false
  TargetRubyVersion: 2.7
Metrics:
  Enabled: false
Style/StringLiterals:
  EnforcedStyle: double_quotes
Style/StringLiteralsInInterpolation:
  EnforcedStyle: double_quotes
