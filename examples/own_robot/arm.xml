<mujoco model="small arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <visual>
    <quality shadowsize="0" numslices="16" numstacks="8" numquads="1"/>
    <headlight ambient="0.4 0.4 0.4"/>
  </visual>
  <default>
    <joint axis="0 1 0" armature="0.01"/>
    <geom type="capsule" size="0.018" rgba="0.95 0.55 0.1 1" contype="0" conaffinity="0"/>
    <position kp="20" kv="2" inheritrange="1"/>
    <default class="finger">
      <joint type="slide" range="0 0.03" armature="0.1"/>
      <geom type="box" size="0.012 0.005 0.025" rgba="0.1 0.1 0.1 1" contype="1" friction="1.5"/>
    </default>
  </default>
  <worldbody>
    <light pos="0.3 0 1" dir="0 0 -1" directional="true" diffuse="0.4 0.4 0.4"/>
    <camera name="front" pos="0.62 0.2 0.42" xyaxes="-0.42 0.91 0 -0.52 -0.24 0.82" fovy="45"/>
    <geom type="plane" size="2 2 0.1" rgba="0.75 0.78 0.8 1" contype="1" conaffinity="1"/>
    <body name="pad" mocap="true">
      <geom type="cylinder" size="0.035 0.001" rgba="0.2 0.75 0.3 1"/>
    </body>
    <body gravcomp="1">
      <joint name="yaw" axis="0 0 1" range="-1 1"/>
      <geom type="cylinder" size="0.035" fromto="0 0 0 0 0 0.1"/>
      <body pos="0 0 0.1" gravcomp="1">
        <joint name="shoulder" range="-1.6 -0.2"/>
        <geom fromto="0 0 0 0.18 0 0"/>
        <body pos="0.18 0 0" gravcomp="1">
          <joint name="elbow" range="0.6 2.3"/>
          <geom fromto="0 0 0 0.18 0 0" size="0.015" rgba="0.95 0.95 0.95 1"/>
          <body pos="0.18 0 0" gravcomp="1">
            <joint name="wrist" range="0 1.6"/>
            <geom type="box" size="0.02 0.04 0.014" pos="0.02 0 0"/>
            <body pos="0.055 0.005 0" euler="0 1.5708 0" childclass="finger" gravcomp="1">
              <joint name="left"/>
              <geom/>
            </body>
            <body pos="0.055 -0.005 0" euler="0 1.5708 0" childclass="finger" gravcomp="1">
              <joint name="right" axis="0 -1 0"/>
              <geom/>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="peg">
      <freejoint/>
      <geom type="cylinder" size="0.015 0.02" rgba="0.15 0.3 0.9 1" contype="1" conaffinity="1"/>
    </body>
  </worldbody>
  <equality>
    <joint joint1="left" joint2="right"/>
  </equality>
  <actuator>
    <position joint="yaw"/>
    <position joint="shoulder"/>
    <position joint="elbow"/>
    <position joint="wrist"/>
    <position joint="left" kp="400" kv="40"/>
  </actuator>
</mujoco>
