<?xml version="1.0" encoding="utf-8"?>
<!-- For Microsoft's SARIF validator, which tests/emit/test_sarif.py runs. -->
<Properties>
  <!-- GitHub's rules are off by default, even when their kind is selected. -->
  <Properties Key="GH1001.ProvideRequiredLocationProperties.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <Properties Key="GH1002.InlineThreadFlowLocations.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <Properties Key="GH1003.ProvideRequiredRegionProperties.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <Properties Key="GH1004.ReviewArraysThatExceedConfigurableDefaults.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <Properties Key="GH1005.LocationsMustBeRelativeUrisOrFilePaths.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <Properties Key="GH1006.ProvideCheckoutPath.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <Properties Key="GH1007.ProvideFullyFormattedMessageStrings.Options">
    <Property Key="RuleEnabled" Value="Error" />
  </Properties>
  <!-- qlint has no public page to name. -->
  <Properties Key="SARIF2005.ProvideToolProperties.Options">
    <Property Key="InformationUriRequired" Value="False" Type="System.Boolean" />
  </Properties>
  <!-- This one makes HTTP requests. -->
  <Properties Key="SARIF2006.UrisShouldBeReachable.Options">
    <Property Key="RuleEnabled" Value="Disabled" />
  </Properties>
</Properties>
