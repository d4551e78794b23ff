{{define "versions"}}<Versions>
  <Preferred><Version>2012-11-30</Version></Preferred>
  <Supported><Version>2012-11-30</Version></Supported>
</Versions>{{end}}

{{define "goalstate"}}<GoalState>
  <Incarnation>{{.Incarnation}}</Incarnation>
  <Machine><ExpectedState>Started</ExpectedState></Machine>
  <Container>
    <ContainerId>{{.Container}}</ContainerId>
    <RoleInstanceList>
      <RoleInstance>
        <InstanceId>deployment.vm</InstanceId>
        <Configuration>
          <ConfigName>{{.ConfigName}}</ConfigName>
          <HostingEnvironmentConfig>{{.Base}}/machine/?comp=hosting</HostingEnvironmentConfig>
          <SharedConfig>{{.Base}}/machine/?comp=shared</SharedConfig>
          <ExtensionsConfig>{{.Base}}/machine/?comp=extensions</ExtensionsConfig>
          <Certificates>{{.Base}}/certificates</Certificates>
        </Configuration>
      </RoleInstance>
    </RoleInstanceList>
  </Container>
</GoalState>{{end}}

{{define "hosting"}}<HostingEnvironmentConfig>
  <Deployment name="deployment"/>
  <Incarnation instance="vm"/>
  <Role name="vm"/>
</HostingEnvironmentConfig>{{end}}

{{define "shared"}}<SharedConfig/>{{end}}

{{define "extensions"}}<Extensions>
  <GuestAgentExtension><GAFamilies/></GuestAgentExtension>
  <Plugins>
    {{- if .Goal.Neighbour}}
    <Plugin name="{{.Neighbour}}" version="2.0" state="enabled"/>
    {{- end}}
    {{- if .Goal.State}}
    <Plugin name="{{.Name}}" version="{{.Goal.Version}}" state="{{.Goal.State}}"
      location="{{.Base}}/?comp=manifest" failoverlocation="{{.Base}}/?comp=manifest"/>
    {{- end}}
  </Plugins>
  <PluginSettings>
    {{- if .Goal.Neighbour}}
    <Plugin name="{{.Neighbour}}" version="2.0">
      <RuntimeSettings seqNo="0">{{printf "%s" .Goal.Neighbour | html}}</RuntimeSettings>
    </Plugin>
    {{- end}}
    {{- if .Goal.State}}
    <Plugin name="{{.Name}}" version="{{.Goal.Version}}">
      {{- if .Goal.DependsOn}}
      <DependsOn dependencyLevel="1"><DependsOnExtension handler="{{.Neighbour}}"/></DependsOn>
      {{- end}}
      <RuntimeSettings seqNo="{{.Goal.Sequence}}">{{printf "%s" .Goal.Settings | html}}</RuntimeSettings>
    </Plugin>
    {{- end}}
  </PluginSettings>
  <InVMArtifactsProfileBlob>{{.Base}}/profile</InVMArtifactsProfileBlob>
  <InVMGoalStateMetaData createdOnTicks="{{.Goal.Ticks}}"/>
  <StatusUploadBlob statusBlobType="BlockBlob">{{.Base}}/status</StatusUploadBlob>
</Extensions>{{end}}

{{define "manifest"}}<PluginVersionManifest>
  <Plugins>
    {{- range $version, $_ := .Packages}}
    <Plugin>
      <Version>{{$version}}</Version>
      <Uris><Uri>{{$.Base}}/packages/{{$version}}/{{$.Name}}__{{$version}}</Uri></Uris>
    </Plugin>
    {{- end}}
  </Plugins>
  <InternalPlugins/>
</PluginVersionManifest>{{end}}
