<!-- The group of docs/cluster.md, with time-outs for emulated nodes. It starts on lab2. -->
<configuration>
  <crm_config>
    <cluster_property_set id="options">
      <nvpair id="fence-action" name="stonith-action" value="off"/>
    </cluster_property_set>
  </crm_config>
  <resources>
    <primitive id="fence" class="stonith" type="fence_lab">
      <instance_attributes id="fence-parameters">
        <nvpair id="fence-hosts" name="pcmk_host_list" value="lab1 lab2"/>
      </instance_attributes>
    </primitive>
    <group id="nfs">
      <primitive id="storage" class="ocf" provider="heartbeat" type="Filesystem">
        <instance_attributes id="storage-parameters">
          <nvpair id="storage-device" name="device" value="/dev/vdc"/>
          <nvpair id="storage-directory" name="directory" value="/srv/shared"/>
          <nvpair id="storage-type" name="fstype" value="ext4"/>
        </instance_attributes>
      </primitive>
      <primitive id="address" class="ocf" provider="heartbeat" type="IPaddr2">
        <instance_attributes id="address-parameters">
          <nvpair id="address-ip" name="ip" value="192.0.2.100"/>
          <nvpair id="address-mask" name="cidr_netmask" value="24"/>
        </instance_attributes>
      </primitive>
      <primitive id="server" class="ocf" provider="rnfsd" type="rnfsd">
        <instance_attributes id="server-parameters">
          <nvpair id="server-directory" name="directory" value="/srv/shared"/>
          <nvpair id="server-address" name="address" value="192.0.2.100"/>
          <nvpair id="server-config" name="config" value="/srv/shared/rnfsd.conf"/>
        </instance_attributes>
        <operations>
          <op id="server-monitor" name="monitor" interval="10s"/>
        </operations>
      </primitive>
    </group>
  </resources>
  <constraints>
    <rsc_location id="first-node" rsc="nfs" node="lab2" score="1"/>
  </constraints>
  <op_defaults>
    <meta_attributes id="operations">
      <nvpair id="timeout" name="timeout" value="180s"/>
    </meta_attributes>
  </op_defaults>
</configuration>
